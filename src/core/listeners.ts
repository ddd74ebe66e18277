/** Callbacks for one kind of announcement. One that throws or rejects disturbs no other. */
export class Listeners<T> {
  readonly #entries = new Set<{ readonly listener: (value: T) => unknown }>();
  readonly #report: (error: unknown) => void;

  constructor(report: (error: unknown) => void) {
    this.#report = report;
  }

  add(listener: (value: T) => unknown): () => void {
    const entry = { listener };
    this.#entries.add(entry);
    return () => void this.#entries.delete(entry);
  }

  emit(value: T): void {
    for (const { listener } of this.#entries) {
      try {
        const result = listener(value);
        if (result instanceof Promise) result.catch(this.#report);
      } catch (error) {
        this.#report(error);
      }
    }
  }
}
