import type { KubeObject } from '../api/object.ts';
import { checkResource, type Resource } from '../api/resource.ts';
import { checkKnown } from '../core/options.ts';
import { ADMISSION_OPTIONS, type Hook, hookOf } from './hook.ts';
import type { AdmissionOptions } from './options.ts';
import type { Mutator, Validator } from './types.ts';

/** Declares the admission webhooks of one resource; `manager.webhook` makes one. */
export class WebhookBuilder<T extends KubeObject = KubeObject> {
  readonly #resource: Resource;
  readonly #defaults: AdmissionOptions;
  readonly #add: (hook: Hook) => void;

  /** @internal */
  constructor(resource: Resource<T>, defaults: AdmissionOptions, add: (hook: Hook) => void) {
    checkResource(resource);
    checkKnown('a webhook', defaults, ADMISSION_OPTIONS);
    this.#resource = resource;
    this.#defaults = defaults;
    this.#add = add;
  }

  /** Changes objects before the server checks their schema. `options` override those given to `manager.webhook`. */
  mutate(mutator: Mutator<T>, options: AdmissionOptions = {}): this {
    this.#add(hookOf('mutate', this.#resource, mutator, { ...this.#defaults, ...options }));
    return this;
  }

  /** Allows or denies objects that have passed every mutation and their schema. `options` are as for `mutate`. */
  validate(validator: Validator<T>, options: AdmissionOptions = {}): this {
    this.#add(hookOf('validate', this.#resource, validator, { ...this.#defaults, ...options }));
    return this;
  }
}
