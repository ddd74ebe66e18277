// An object that gains its properties one by one is larger than a literal, and past a dozen V8 makes it a hash table
// several times the size. So each set of properties that occurs gets a function that is one object literal.
// Only names from the field table reach its source, never anything that the server sent.
import type { Fields } from '../wire.ts';

/** A property of a message's JSON form. */
export interface Property {
  readonly name: string;
  /** Its place among the message's properties, which is JSON's order and not the wire's. */
  readonly rank: number;
}

type Build = (values: readonly unknown[], base: number) => Fields;

/** Real objects need some hundreds. Past this many, objects are built the slow way. */
const MAX_LAYOUTS = 20_000;

const builders = new Map<string, Build>();

/** A node in a tree of the property sequences seen so far. */
class Layout {
  readonly next: (Layout | undefined)[] = [];
  build: Build | undefined;
}

/** Builds the frozen objects of one message. */
export class Layouts {
  readonly #root = new Layout();
  #size = 0;

  /** The object whose properties and values are those from `base` up to `top`. */
  build(properties: readonly Property[], values: readonly unknown[], base: number, top: number): Fields {
    let layout = this.#root;
    for (let at = base; at < top; at++) {
      const { rank } = properties[at] as Property;
      if (layout.next[rank] === undefined) {
        if (this.#size === MAX_LAYOUTS) return Object.freeze(plain(placesOf(properties, base, top))(values, base));
        this.#size++;
        layout.next[rank] = new Layout();
      }
      layout = layout.next[rank];
    }
    layout.build ??= builderOf(placesOf(properties, base, top));
    return Object.freeze(layout.build(values, base));
  }
}

type Places = readonly (readonly [name: string, offset: number])[];

function placesOf(properties: readonly Property[], base: number, top: number): Places {
  return [...properties.slice(base, top).entries()]
    .sort(([, a], [, b]) => a.rank - b.rank)
    .map(([offset, { name }]) => [name, offset]);
}

function builderOf(places: Places): Build {
  const source = `return {${places.map(([name, offset]) => `${JSON.stringify(name)}: values[base + ${offset}]`)}}`;
  const known = builders.get(source);
  if (known || builders.size === MAX_LAYOUTS) return known ?? plain(places);
  try {
    const build = new Function('values', 'base', source) as Build;
    builders.set(source, build);
    return build;
  } catch {
    // Node runs with --disallow-code-generation-from-strings.
    return plain(places);
  }
}

function plain(places: Places): Build {
  return (values, base) => Object.fromEntries(places.map(([name, offset]) => [name, values[base + offset]]));
}
