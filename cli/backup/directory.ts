/** A backup on disk: numbered files, and a manifest that is written last and vouches for them. */
import { createHash } from "node:crypto";
import { mkdir, open, readdir, readFile, rename } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { fail, messageOf, quoted } from "../../core/errors.ts";

export const FORMAT = 3;
const MANIFEST_FILE = "manifest.json";
const NUMBER_DIGITS = 6;

const ENTRY = z.object({
  name: z.string().regex(/^\d+\.(tsfile|devices\.json|series\.json|removals\.json)$/),
  sha256: z.string(),
  database: z.string(),
  table: z.string().nullable(),
});
const NAMED = z.array(z.looseObject({ name: z.string() }));
const MANIFEST = z.object({
  format: z.int().min(1).max(FORMAT),
  /** Of the deployment. Format 1 has none. */
  identity: z.looseObject({}).optional(),
  id: z.string(),
  takenAt: z.string(),
  precision: z.string(),
  points: z.number(),
  files: z.array(ENTRY),
  schema: z.array(z.unknown()),
  ttls: z.array(z.unknown()),
  accounts: z.array(z.unknown()),
  discovery: z.array(z.object({ subscribeId: z.string(), tables: z.array(z.string()) })),
  topics: NAMED,
  pipes: NAMED,
});

export type Entry = z.infer<typeof ENTRY>;
export type Manifest = z.infer<typeof MANIFEST>;

function sha256Of(content: Uint8Array | string): string {
  return createHash("sha256").update(content).digest("hex");
}

/** For the owner alone, since a backup holds all data and the verifiers of passwords. */
async function writeDurably(path: string, content: Uint8Array | string): Promise<void> {
  const file = await open(path, "wx", 0o600);
  try {
    await file.writeFile(content);
    await file.sync();
  } finally {
    await file.close();
  }
}

export class BackupWriter {
  readonly #directory: string;
  readonly #files: Entry[] = [];

  private constructor(directory: string) {
    this.#directory = directory;
  }

  static async create(directory: string): Promise<BackupWriter> {
    await mkdir(directory, { recursive: true, mode: 0o700 });
    if ((await readdir(directory)).length > 0) {
      fail("INVALID_REQUEST", `${quoted(directory)} is not empty. Give a new directory.`);
    }
    return new BackupWriter(directory);
  }

  async add(
    ending: "tsfile" | "devices.json" | "series.json" | "removals.json",
    { database, table }: Pick<Entry, "database" | "table">,
    content: Uint8Array | string,
  ): Promise<void> {
    const name = `${String(this.#files.length + 1).padStart(NUMBER_DIGITS, "0")}.${ending}`;
    await writeDurably(join(this.#directory, name), content);
    this.#files.push({ name, sha256: sha256Of(content), database, table });
  }

  async finish(rest: Omit<Manifest, "files">): Promise<Manifest> {
    const manifest = { ...rest, files: this.#files };
    const path = join(this.#directory, MANIFEST_FILE);
    await writeDurably(`${path}.part`, `${JSON.stringify(manifest, null, 1)}\n`);
    await rename(`${path}.part`, path);
    return manifest;
  }
}

export async function readManifest(directory: string): Promise<Manifest> {
  try {
    const stored = JSON.parse(await readFile(join(directory, MANIFEST_FILE), "utf8"));
    if (stored?.format > FORMAT) {
      throw new Error(`it has format ${stored.format}, from a newer release`);
    }
    return MANIFEST.parse(stored);
  } catch (error) {
    const cause = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    fail(
      "INVALID_FILE",
      `${quoted(directory)} holds no finished backup that this release can read: ${quoted(cause)}.`,
    );
  }
}

export async function readEntry(directory: string, { name, sha256 }: Entry): Promise<Buffer> {
  const content = await readFile(join(directory, name));
  if (sha256Of(content) === sha256) return content;
  fail("INVALID_FILE", `The backup's file ${quoted(name)} is damaged. Use another copy.`);
}
