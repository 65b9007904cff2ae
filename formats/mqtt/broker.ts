/**
 * Runs the sessions of one gateway or one hub: it has their logins checked and their messages
 * stored, and bounds what they hold. It keeps nothing that has been acknowledged, so it may be
 * killed at any moment. It sets no timer while its connections are at rest.
 */
import { fail } from "../../core/errors.ts";
import {
  KIB,
  MQTT_BACKLOG_BYTES_MAX,
  MQTT_HELD_BYTES_MAX,
  MQTT_WINDOW_MESSAGES,
  READINGS_BYTES_MAX,
} from "../../core/limits.ts";
import {
  type Admission,
  type Failure,
  failureOf,
  type Publish,
  type Verdict,
} from "../gather/contract.ts";
import { Gatherer, type Source } from "../gather/gatherer.ts";
import type { Credentials, Message } from "./contract.ts";
import { REASONS } from "./packets.ts";
import { Session, type Terms } from "./session.ts";

/** What any connection may hold, however much the others do. */
const OWN_BYTES = 4 * KIB;
/** Connections that may not add to their backlog still hold what they had, and new ones come. */
const BRIMFUL_BYTES = 2 * MQTT_HELD_BYTES_MAX;
const CHECK_MS = 1000;

/** A connection that holds nothing, as plain data. */
export interface Resting extends Admission {
  readonly terms: Terms;
  readonly heardAt: number;
}

export interface Transport {
  readonly address: string | null;
  logIn(credentials: Credentials, clientId: string): Promise<Admission>;
  send(bytes: Uint8Array): void;
  /** After what has been sent. */
  close(): void;
  /** Absent where the peer cannot be left unread. */
  setPaused?(isPaused: boolean): void;
  /** Told whenever the connection comes to rest, and with null when it stops resting. */
  save?(resting: Resting | null): void;
}

/** What the connections of a broker share. */
interface Commons {
  readonly gatherer: Gatherer<Message>;
  heldBytes: number;
  /** Whether they hold so much that none may add to its backlog. */
  readonly isCrowded: boolean;
  /** Ends the connection that had this one's name, and settles when its messages are stored. */
  claimName(connection: Connection): Promise<void>;
  /** Keeps track of a connection that has changed. */
  note(connection: Connection): void;
}

export class Connection implements Source<Message> {
  readonly #session: Session;
  readonly #transport: Transport;
  readonly #commons: Commons;
  #admission: Admission | undefined;
  #heldBytes = 0;
  #isPaused = false;
  #isOpen = true;
  #isSaved: boolean;
  /** Settles when the earlier connections of its name have nothing left to store. */
  #turn: Promise<void> | undefined;
  readonly #onDone: (() => void)[] = [];

  constructor(transport: Transport, commons: Commons, resting?: Resting) {
    this.#transport = transport;
    this.#commons = commons;
    this.#session = new Session(resting?.heardAt ?? Date.now(), resting?.terms);
    this.#admission = resting && { ticket: resting.ticket, gatherMs: resting.gatherMs };
    this.#isSaved = resting !== undefined;
  }

  get ticket(): string {
    return this.#admission?.ticket ?? "";
  }

  get clientId(): string {
    return this.#session.terms?.clientId ?? "";
  }

  /** With its login, so that one user cannot end another's connections. */
  get name(): string {
    return `${this.ticket} ${this.clientId}`;
  }

  get address(): string | null {
    return this.#transport.address;
  }

  get messages(): readonly Message[] {
    return this.#session.messages;
  }

  get isFull(): boolean {
    const { messages, heldBytes } = this.#session;
    if (messages.length === 0) return false;
    const { isCrowded } = this.#commons;
    return isCrowded || messages.length >= MQTT_WINDOW_MESSAGES || heldBytes >= READINGS_BYTES_MAX;
  }

  /** Whether it needs `check` before long: it is owed bytes, or is left unread. */
  get isWatched(): boolean {
    return this.#isOpen && (this.#isPaused || this.#session.isOwedBytes);
  }

  /** Closed, with nothing left to store. */
  get isDone(): boolean {
    return this.#session.isDone;
  }

  receive(bytes: Uint8Array): void {
    const session = this.#session;
    const { isCrowded } = this.#commons;
    const bytesMax = isCrowded ? OWN_BYTES : MQTT_BACKLOG_BYTES_MAX;
    if (!this.#transport.setPaused && session.heldBytes + bytes.length > bytesMax)
      session.overflow();
    else session.receive(bytes, Date.now());
    const login = session.takeLogin();
    if (login) void this.#logIn(login);
    this.#update();
  }

  /** The peer sends no more. What it has sent is still stored, even behind its CONNECT. */
  end(): void {
    this.#session.finish();
    this.#update();
  }

  close(reason: number, words: string): void {
    this.#session.close(reason, words);
    this.#update();
  }

  /** Reads no more, and closes once its messages are acknowledged. */
  finish(): Promise<void> {
    this.end();
    return this.#done();
  }

  async takeOver(): Promise<void> {
    this.close(REASONS.takenOver, "Another connection has this client identifier.");
    await Promise.all([this.#turn, this.#done()]);
  }

  /** Ends it if it has been silent for too long, and reads from it again if there is room. */
  check(now: number): void {
    if (!this.#isOpen) return;
    if (this.#isPaused) this.#session.excuse(now);
    else this.#session.expire(now);
    if (this.#isPaused || this.#session.isClosed) this.#update();
  }

  /** A device cannot be told to send a message again, so it is held for as long as it takes. */
  patienceMs({ code }: Failure): number {
    return code === "CREDENTIALS_WRONG" ? 0 : Number.POSITIVE_INFINITY;
  }

  settle(count: number, { failure, refused }: Verdict): void {
    if (failure) this.#session.revoke(failure);
    else this.#session.settle(count, refused, Date.now());
    this.#update();
  }

  #done(): Promise<void> {
    return new Promise((resolve) => (this.isDone ? resolve() : this.#onDone.push(resolve)));
  }

  async #logIn(credentials: Credentials): Promise<void> {
    const { gatherer, heldBytes } = this.#commons;
    try {
      if (heldBytes >= BRIMFUL_BYTES) fail("OVERLOADED", "Too much waits to be stored. Try again.");
      this.#admission = await this.#transport.logIn(credentials, this.clientId);
      gatherer.pace.gatherMs = this.#admission.gatherMs;
      // Its earlier messages come first, or one of them could replace a later value.
      if (this.#session.isLoggingIn) this.#turn = this.#commons.claimName(this);
      await this.#turn;
      this.#session.admit(Date.now());
    } catch (error) {
      this.#session.deny(failureOf(error));
    }
    this.#update();
  }

  /** Carries out what the session's last step asks for. */
  #update(): void {
    const [session, transport, commons] = [this.#session, this.#transport, this.#commons];
    commons.heldBytes += session.heldBytes - this.#heldBytes;
    this.#heldBytes = session.heldBytes;
    const output = session.takeOutput();
    if (this.#isOpen) {
      // Saved first: a peer that hears its answer may find this broker gone the next moment.
      this.#save();
      if (output) transport.send(output);
      this.#isOpen = !session.isClosed;
      if (this.#isOpen) this.#pace();
      else transport.close();
    }
    commons.note(this);
    commons.gatherer.offer(this);
    if (this.isDone) for (const resolve of this.#onDone.splice(0)) resolve();
  }

  #save(): void {
    const { isAtRest, terms, heardAt } = this.#session;
    const resting = isAtRest && terms && this.#admission;
    if (resting) this.#transport.save?.({ ...resting, terms, heardAt });
    else if (this.#isSaved) this.#transport.save?.(null);
    this.#isSaved = Boolean(resting);
  }

  #pace(): void {
    if (!this.#transport.setPaused) return;
    const session = this.#session;
    const isPaused = this.isFull || (session.isLoggingIn && session.heldBytes > OWN_BYTES);
    if (isPaused !== this.#isPaused) this.#transport.setPaused(isPaused);
    this.#isPaused = isPaused;
    // Half packets are never settled, so waiting would make no room.
    const isHoarding = !isPaused && session.heldBytes > OWN_BYTES && session.messages.length === 0;
    if (isHoarding && this.#commons.heldBytes >= BRIMFUL_BYTES) {
      this.close(REASONS.quotaExceeded, "Too many large packets are under way. Try again.");
    }
  }
}

export class Broker {
  readonly #connections = new Set<Connection>();
  readonly #names = new Map<string, Connection>();
  readonly #watched = new Set<Connection>();
  readonly #commons: Commons;
  #timer: ReturnType<typeof setTimeout> | null = null;

  /** `hasRoom` is told what the connections hold, where other work shares their memory. */
  constructor(publish: Publish<Message>, hasRoom: (bytes: number) => boolean = () => true) {
    this.#commons = {
      gatherer: new Gatherer(publish),
      heldBytes: 0,
      get isCrowded() {
        return !hasRoom(this.heldBytes) || this.heldBytes >= MQTT_HELD_BYTES_MAX;
      },
      claimName: async (connection) => {
        const earlier = this.#names.get(connection.name);
        this.#names.set(connection.name, connection);
        await earlier?.takeOver();
      },
      note: (connection) => {
        hasRoom(this.#commons.heldBytes);
        this.#note(connection);
      },
    };
  }

  /** With `resting`, it is one that an earlier broker has saved. */
  connect(transport: Transport, resting?: Resting): Connection {
    const connection = new Connection(transport, this.#commons, resting);
    this.#connections.add(connection);
    if (resting) {
      this.#names.set(connection.name, connection);
      this.#commons.gatherer.pace.gatherMs = resting.gatherMs;
    }
    this.#note(connection);
    return connection;
  }

  /** Ends the connections whose keep-alive has run out. Nothing else does, so that idle costs nothing. */
  expire(): void {
    const now = Date.now();
    for (const connection of this.#connections) connection.check(now);
  }

  /** Settles when all that has arrived is stored and acknowledged, and all connections are closed. */
  async finish(): Promise<void> {
    await Promise.all(Array.from(this.#connections, (connection) => connection.finish()));
  }

  /** Gives up what is not stored yet, none of which has been acknowledged. */
  stop(): void {
    this.#commons.gatherer.stop();
    for (const it of this.#connections) it.close(REASONS.shuttingDown, "The server is stopping.");
  }

  #note(connection: Connection): void {
    if (connection.isDone) {
      this.#connections.delete(connection);
      if (this.#names.get(connection.name) === connection) this.#names.delete(connection.name);
    }
    this.#commons.gatherer.pace.connections = this.#connections.size;
    if (connection.isWatched) this.#watched.add(connection);
    else this.#watched.delete(connection);
    this.#watch();
  }

  #watch(): void {
    if (this.#watched.size > 0 === (this.#timer !== null)) return;
    if (this.#timer !== null) clearInterval(this.#timer);
    const check = (): void => {
      for (const connection of [...this.#watched]) connection.check(Date.now());
    };
    this.#timer = this.#timer === null ? setInterval(check, CHECK_MS) : null;
  }
}
