/**
 * The tab's one import. It lives outside any page, so it goes on while other pages are open. Every
 * try of one file with the same options has the same key, so a second try skips what the first stored.
 */
import { randomId } from "../../../clients/typescript/connection.ts";
import { errorOfReply, HeadraceError } from "../../../clients/typescript/errors.ts";
import { SESSION_HEADERS } from "../../api/client.ts";
import { checkSession, refresh } from "../../api/load.ts";
import { plural } from "../../format.ts";
import { createStore, type Store } from "../../store.ts";
import { toast } from "../../ui/toasts.tsx";
import { firstOptions, type ImportOptions, queryOf } from "./preview.ts";

export interface Imported {
  readonly points: number;
  readonly expiredRows?: number;
  readonly warnings?: readonly string[];
}

export type Progress =
  | { readonly kind: "ready" }
  | { readonly kind: "sending" | "cancelled"; readonly sentBytes: number }
  | { readonly kind: "failed"; readonly error: HeadraceError }
  | { readonly kind: "done"; readonly imported: Imported };

export interface FileImport {
  readonly file: File;
  /** Null until a first look at the file has given some. */
  readonly options: ImportOptions | null;
  readonly key: string;
  readonly progress: Progress;
}

export const currentImport: Store<FileImport | null> = createStore<FileImport | null>(null);
let request: XMLHttpRequest | undefined;

function change(changes: Partial<FileImport>): void {
  const current = currentImport.get();
  if (current) currentImport.set({ ...current, ...changes });
}

export function setOptions(options: ImportOptions): void {
  change({ options, key: randomId(), progress: { kind: "ready" } });
}

export async function chooseFile(file: File): Promise<void> {
  if (currentImport.get()?.progress.kind === "sending")
    return toast("warn", "An import is running. Wait for it, or cancel it.");
  currentImport.set({ file, options: null, key: "", progress: { kind: "ready" } });
  const options = await firstOptions(file);
  if (currentImport.get()?.file === file) setOptions(options);
}

export function cancelImport(): void {
  request?.abort();
}

function outcomeOf({ status, response }: XMLHttpRequest): Progress {
  if (status === 0) {
    const cause = "The connection broke, or the file could no longer be read.";
    return { kind: "failed", error: new HeadraceError("NETWORK", cause) };
  }
  const body = new Uint8Array(response);
  if (status !== 200) return { kind: "failed", error: errorOfReply(status, body) };
  return { kind: "done", imported: JSON.parse(new TextDecoder().decode(body)) };
}

function askBeforeLeaving(event: BeforeUnloadEvent): void {
  event.preventDefault();
}

/** Through XMLHttpRequest, since `fetch` does not tell how much it has sent. */
export function startImport(): void {
  const current = currentImport.get();
  if (!current?.options || current.progress.kind === "sending") return;
  const { file, options, key } = current;
  const own = new XMLHttpRequest();
  request = own;
  let sentBytes = 0;
  const end = (progress: Progress): void => {
    removeEventListener("beforeunload", askBeforeLeaving);
    change({ progress });
    void refresh();
    if (progress.kind === "failed") checkSession(progress.error);
    if (location.hash.startsWith("#/add-data")) return;
    if (progress.kind === "done")
      toast("good", `Imported ${plural(progress.imported.points, "point")} from ${file.name}.`);
    if (progress.kind === "failed")
      toast("bad", `The import of ${file.name} failed.`, progress.error.message);
  };
  own.upload.onprogress = ({ loaded }) => {
    sentBytes = loaded;
    change({ progress: { kind: "sending", sentBytes } });
  };
  own.onabort = () => end({ kind: "cancelled", sentBytes });
  own.onerror = () => end(outcomeOf(own));
  own.onload = () => end(outcomeOf(own));
  own.open("POST", `/v1/import?${queryOf(options)}`);
  own.responseType = "arraybuffer";
  const headers = {
    ...SESSION_HEADERS,
    "Idempotency-Key": key,
    "Content-Type": "application/octet-stream",
  };
  for (const [name, value] of Object.entries(headers)) own.setRequestHeader(name, value);
  addEventListener("beforeunload", askBeforeLeaving);
  change({ progress: { kind: "sending", sentBytes } });
  own.send(file);
}
