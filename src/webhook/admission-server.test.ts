import { AdmissionServer, type AdmissionServerOptions, ConfigError, HttpError, UsageError } from 'kinform';
import { expect, it, onTestFinished } from 'vitest';

const LOCAL = { host: '127.0.0.1', port: 0 };
const ENVELOPE = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview' };

async function serve(options: AdmissionServerOptions) {
  const server = new AdmissionServer(options);
  onTestFinished(() => server.close());
  const port = await server.listenHttp(LOCAL);
  const post = (path: string, request: object = {}) =>
    fetch(`http://127.0.0.1:${port}${path}`, {
      method: 'POST',
      body: JSON.stringify({ ...ENVELOPE, request: { uid: 'u1', ...request } }),
    });
  return { server, post };
}

it('wraps the response in a review with the UID of the request, and routes by the path', async () => {
  const { post } = await serve({
    review: (request, { route }) => ({ allowed: false, status: { message: `${route} ${request.at('name').text}` } }),
  });
  expect(await (await post('/a?timeout=5s', { name: 'web' })).json()).toEqual({
    ...ENVELOPE,
    response: { uid: 'u1', allowed: false, status: { status: 'Failure', message: '/a web' } },
  });
});

it('answers a refused path, a wrong field and a throw with HTTP errors, even if their observer throws', async () => {
  const heard: unknown[] = [];
  const { post } = await serve({
    route: (path) => {
      if (path === '/none') throw new HttpError(404, 'UnknownPath', 'no such path');
      return path.slice(1);
    },
    review: (request) => {
      throw new Error(request.at('name').text);
    },
    onHttpError: ({ code }, route) => {
      heard.push([code, route]);
      throw new Error('a broken observer');
    },
  });
  expect(await (await post('/none')).text()).toBe('no such path\n');
  expect(await (await post('/a', { name: 1 })).text()).toBe('request.name must be a string\n');
  expect(await (await post('/b', { name: 'private' })).text()).toBe('see the log\n');
  expect(heard).toEqual([
    [404, undefined],
    [400, 'a'],
    [500, 'b'],
  ]);
});

it('refuses bad options, a second port, and HTTPS without a certificate', async () => {
  const review = () => ({ allowed: true });
  for (const options of [{}, { review, maxBodyBytes: 0 }, { review, route: '/a' }, { review, path: '/a' }]) {
    expect(() => new AdmissionServer(options as never)).toThrow(UsageError);
  }
  const { server } = await serve({ review });
  await expect(server.listenHttp(LOCAL)).rejects.toThrow('listens once');
  await expect(new AdmissionServer({ review }).listenHttp({ ...LOCAL, certFile: 'x' } as never)).rejects.toThrow(
    UsageError,
  );
  await expect(new AdmissionServer({ review }).listenHttps(LOCAL as never)).rejects.toThrow(ConfigError);
});
