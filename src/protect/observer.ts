import type { Logger } from '../index.ts';

type EventOf<Method> = NonNullable<Method> extends (event: infer Event) => unknown ? Event : never;

/** Calls one of an observer's methods, if it has it. */
export type Notify<Observer> = <Name extends keyof Observer>(name: Name, event: EventOf<Observer[Name]>) => void;

/** An observer that throws or rejects is logged, and disturbs nothing. */
export function notifier<Observer>(observer: Observer | undefined, logger: Logger): Notify<Observer> {
  const report = (err: unknown): void => logger.error({ err }, 'an observer failed');
  return (name, event) => {
    try {
      const result = (observer?.[name] as ((event: unknown) => unknown) | undefined)?.call(observer, event);
      if (result instanceof Promise) result.catch(report);
    } catch (error) {
      report(error);
    }
  };
}
