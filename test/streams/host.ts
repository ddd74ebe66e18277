// Opens every kind of stream, closes the client, and must then exit by itself.
import { once } from 'node:events';
import net from 'node:net';
import { connect } from '../../src/index.ts';

const pod = `default/${process.argv[2]}`;
const kube = await connect();
const { exitCode } = await kube.execOutput(pod, ['true']);
const waiting = await kube.exec(pod, ['wait'], { stdin: true });
await kube.attach(pod);
await once(await kube.followLogs(pod), 'data');
const { port } = await kube.portForward(pod, 80);
const socket = net.connect(port, '127.0.0.1').on('error', () => {});
socket.write('x');
await once(socket, 'data');
await kube.close();
console.log(exitCode, await waiting.exited.catch((error) => error.name));
