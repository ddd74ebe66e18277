// The row on what the fence adds to a write.
import { type Figure, median, medians } from '../figures.ts';
import type { Lab } from '../lab.ts';
import { deploy } from '../replicas.ts';
import { withSubject } from '../subject.ts';
import type { WriterCommands } from '../subjects/writers.ts';

const WARM_UP = 500;
const WRITES = 1000;

type Micros = Record<'fenced' | 'plain', number>;

export async function fence(lab: Lab): Promise<Figure[]> {
  const operators = [
    await deploy(lab, { namespace: 'fenced', fence: true }, 1),
    await deploy(lab, { namespace: 'plain', fence: false }, 1),
  ];
  const { micros } = await withSubject<WriterCommands, { micros: Micros }>(lab, 'writers', async (subject) => {
    await subject.call('start', operators);
    await subject.call('write', WARM_UP);
    const take = async (): Promise<Micros> => {
      const [fenced = [], plain = []] = await subject.call('write', WRITES);
      return { fenced: 1000 * median(fenced), plain: 1000 * median(plain) };
    };
    return medians(lab.runs, { micros: take });
  });
  return [
    {
      name: 'Fence: time for a write',
      unit: 'µs',
      ours: micros.fenced,
      peer: { name: 'a plain write', value: micros.plain },
      target: { atMost: 1.25 },
    },
  ];
}
