import { type Identity, renewed } from "../../core/replication/marks.ts";
import { Document, loadDocument, saveDocument } from "../../platform/documents.ts";
import type { Contact, Contacts, IdentityState } from "../../rpc/catalog.ts";

const MET = "met:";
const MET_PIPE = "met-pipe:";
const CONTACTS = "contacts:";
/** In one list. A restore loses the latest, and dropped databases would otherwise stay for good. */
const CONTACTS_MAX = 256;

/** Who a deployment is to its peers. When a method gives true, refresh every pipe. */
export class IdentityStore {
  readonly #storage: DurableObjectStorage;
  readonly #id: Document<string | null>;
  readonly #past: Document<Omit<IdentityState, "id">>;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
    this.#id = new Document<string | null>(storage, "deployment-id", null);
    this.#past = new Document<Omit<IdentityState, "id">>(storage, "standing", {
      formerIds: [],
      doubts: 0,
      upgradedAt: 0,
    });
  }

  get state(): IdentityState {
    const id = this.#id.value ?? crypto.randomUUID();
    this.#id.set(id);
    return { ...this.#past.value, id };
  }

  hasHad(id: string): boolean {
    return id === this.#id.value || this.#past.value.formerIds.includes(id);
  }

  get upgradedAt(): number {
    return this.#past.value.upgradedAt;
  }

  noteUpgrade(clock: number): void {
    this.#past.set({ ...this.#past.value, upgradedAt: clock });
  }

  /** Takes a new id if it still has `id`, so that many peers who notice one restore cause one. */
  renew(id: string): boolean {
    return this.state.id === id && this.succeed(this.state);
  }

  /** Takes the place of a deployment whose later writes it lacks. */
  succeed(identity: Identity): boolean {
    const { id, formerIds } = renewed(identity, crypto.randomUUID());
    this.#id.set(id);
    this.#past.set({ ...this.#past.value, formerIds });
    return this.doubt();
  }

  /** A sender under a renewed id may be the receiver of a pipe here, and lack what that has sent. */
  meet(senderId: string): boolean {
    if (loadDocument(this.#storage, MET + senderId)) return false;
    saveDocument(this.#storage, MET + senderId, true);
    return this.doubt();
  }

  /** Gives what `clock` gave when it was first asked about this pipe. */
  meetPipe(name: string, clock: () => number): number {
    const known = loadDocument<number>(this.#storage, MET_PIPE + name);
    if (known !== undefined) return known;
    const now = clock();
    saveDocument(this.#storage, MET_PIPE + name, now);
    return now;
  }

  noteContact({ sender, stream, region }: Contact, store: string): void {
    this.#addContact(stream, store);
    if (region !== undefined) this.#addContact(sender, region);
  }

  contactsOf({ sender, stream }: Contact): Contacts {
    return { stores: this.#contacts(stream), regions: this.#contacts(sender) };
  }

  noteAttributeReturn(): boolean {
    const past = this.#past.value;
    this.#past.set({ ...past, attributeReturns: (past.attributeReturns ?? 0) + 1 });
    return true;
  }

  doubt(): boolean {
    this.#past.set({ ...this.#past.value, doubts: this.#past.value.doubts + 1 });
    return true;
  }

  #contacts(name: string): string[] {
    return loadDocument<string[]>(this.#storage, CONTACTS + name) ?? [];
  }

  #addContact(name: string, id: string): void {
    const known = this.#contacts(name);
    if (!known.includes(id))
      saveDocument(this.#storage, CONTACTS + name, [...known, id].slice(-CONTACTS_MAX));
  }
}
