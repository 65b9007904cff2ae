import { type DragEvent, type JSX, useEffect, useRef, useState } from "react";
import { HeadraceError } from "../../../clients/typescript/index.ts";
import { IMPORT_BYTES_MAX } from "../../../core/limits.ts";
import { go, href } from "../../address.ts";
import { useLoad } from "../../api/load.ts";
import { bytes } from "../../format.ts";
import { useStore } from "../../store.ts";
import { Button } from "../../ui/button.tsx";
import { Icon } from "../../ui/icon.tsx";
import { Card, Notice } from "../../ui/layout.tsx";
import { useIsSettled } from "../../ui/settled.ts";
import { Loaded, Loading } from "../../ui/states.tsx";
import { OptionFields } from "./import-options.tsx";
import { Status } from "./import-status.tsx";
import { type ImportOptions, previewFile, queryOf } from "./preview.ts";
import { Previewed } from "./preview-tables.tsx";
import { cancelImport, chooseFile, currentImport, type FileImport, startImport } from "./upload.ts";

function take(file: File | undefined): void {
  if (!file) return;
  // The Overview shows this only while the deployment is empty, which the import is about to end.
  go(href("/add-data"));
  void chooseFile(file);
}

function DropZone({ file }: { file?: File }): JSX.Element {
  const [isOver, setOver] = useState(false);
  // A file that misses would be opened by the browser in place of the console.
  useEffect(() => {
    const ignore = (event: globalThis.DragEvent): void => {
      if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
    };
    for (const type of ["dragover", "drop"] as const) addEventListener(type, ignore);
    return () => {
      for (const type of ["dragover", "drop"] as const) removeEventListener(type, ignore);
    };
  }, []);
  const drop = ({ dataTransfer }: DragEvent): void => {
    setOver(false);
    take(dataTransfer.files[0]);
  };
  return (
    <label
      className={`drop-zone ${isOver ? "over" : ""} ${file ? "taken" : ""}`}
      onDragOver={() => setOver(true)}
      onDragLeave={() => setOver(false)}
      onDrop={drop}
    >
      <Icon name="upload" />
      <strong>
        {file ? `${file.name} (${bytes(file.size)})` : "Drop a file here, or choose one"}
      </strong>
      <small>
        {file
          ? "Drop or choose another"
          : "CSV, TsFile, line protocol or an InfluxDB export, gzipped or not"}
      </small>
      <input
        type="file"
        className="unseen"
        onChange={({ target }) => {
          take(target.files?.[0]);
          // So that the same file can be chosen again once it is mended.
          target.value = "";
        }}
      />
    </label>
  );
}

/** Or of an option, as against one of the service or of the user's privileges. */
function isFaultOfFile(error: Error | null): boolean {
  if (!(error instanceof HeadraceError)) return error !== null;
  return !error.retryable && [null, 400, 413].includes(error.status);
}

function Job({ job, options }: { job: FileImport; options: ImportOptions }): JSX.Element {
  const { file, progress, key } = job;
  const enabled = useIsSettled(queryOf(options)) && progress.kind === "ready";
  const load = useLoad(["preview", key], (signal) => previewFile(file, options, signal), {
    enabled,
  });
  const refusal = isFaultOfFile(load.error) ? load.error?.message : undefined;
  const isTooLarge = file.size > IMPORT_BYTES_MAX;
  const isSending = progress.kind === "sending";
  const mayStart = load.data !== undefined && !isTooLarge && !isSending && progress.kind !== "done";
  const failure = progress.kind === "failed" ? progress.error : undefined;
  return (
    <>
      <OptionFields options={options} cause={failure?.message ?? refusal} isLocked={isSending} />
      {isTooLarge && (
        <Notice tone="bad">
          A file may have {bytes(IMPORT_BYTES_MAX)} here. The command headrace import sends a larger
          one in parts.
        </Notice>
      )}
      <div className="actions">
        <Button kind="primary" aria-disabled={!mayStart} onClick={() => mayStart && startImport()}>
          {progress.kind === "cancelled" || failure?.retryable ? "Resume" : "Import"}
        </Button>
        <Button aria-disabled={!isSending} onClick={cancelImport}>
          Cancel
        </Button>
      </div>
      <Status job={job} target={load.data?.parts[0]?.target} />
      {refusal ? (
        <Notice tone="bad">
          <strong>The file cannot be read like this.</strong> {refusal}
        </Notice>
      ) : (
        (load.data !== undefined || progress.kind === "ready") && (
          <Loaded load={load}>{(preview) => <Previewed preview={preview} />}</Loaded>
        )
      )}
    </>
  );
}

export function ImportCard(): JSX.Element {
  const job = useStore(currentImport);
  const top = useRef<HTMLDivElement>(null);
  const shown = job?.options && job.file;
  useEffect(() => {
    if (shown) top.current?.scrollIntoView();
  }, [shown]);
  return (
    <div ref={top}>
      <Card title="Import a file" isPadded>
        <DropZone file={job?.file} />
        {job && (job.options ? <Job job={job} options={job.options} /> : <Loading />)}
      </Card>
    </div>
  );
}
