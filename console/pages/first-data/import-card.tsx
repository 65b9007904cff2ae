import { type DragEvent, type JSX, useEffect, useState } from "react";
import { HeadraceError } from "../../../clients/typescript/index.ts";
import { IMPORT_BYTES_MAX } from "../../../core/limits.ts";
import { isUnder } from "../../../core/path.ts";
import type { Preview, PreviewPart, PreviewTarget } from "../../../formats/preview.ts";
import { go, href } from "../../address.ts";
import { hasStatus } from "../../api/client.ts";
import { useDatabases } from "../../api/databases.ts";
import { useLoad } from "../../api/load.ts";
import { bytes, plural } from "../../format.ts";
import { useStore } from "../../store.ts";
import { Button } from "../../ui/button.tsx";
import { Icon } from "../../ui/icon.tsx";
import { Card, Notice, Tag } from "../../ui/layout.tsx";
import { useIsSettled } from "../../ui/settled.ts";
import { Empty, Loaded, Loading } from "../../ui/states.tsx";
import { useZone } from "../../zone.ts";
import { OptionFields } from "./import-options.tsx";
import { type ImportOptions, previewFile, queryOf } from "./preview.ts";
import { cancelImport, chooseFile, currentImport, type FileImport, startImport } from "./upload.ts";

const FORMATS: Readonly<Record<string, string>> = {
  csv: "CSV",
  tsfile: "TsFile",
  json: "JSON",
  "line-protocol": "Line protocol",
};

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

function nameOf(target: PreviewTarget): string {
  return target.model === "tree" ? target.device : `${target.database}.${target.table}`;
}

function Part({ part: { target, columns, rows } }: { part: PreviewPart }): JSX.Element {
  const zone = useZone();
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it.
    <section className="preview" tabIndex={0} aria-label={`Preview of ${nameOf(target)}`}>
      <table>
        <caption>
          Into the {target.model === "tree" ? "device" : "table"} <strong>{nameOf(target)}</strong>
        </caption>
        <thead>
          <tr>
            <th scope="col">
              time <small>{zone.name}</small>
            </th>
            {columns.map(({ name, type, category }) => (
              <th key={name} scope="col">
                {name} <small>{category === "FIELD" ? type : category}</small>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {Array.from(rows.entries(), ([row, [time, ...cells]]) => (
            <tr key={row}>
              <td>{zone.instant(BigInt(time as string))}</td>
              {columns.map(({ name, type }, at) => (
                <td key={name}>
                  {cells[at] === null && <span className="muted">null</span>}
                  {type === "TIMESTAMP" && cells[at] ? zone.instant(BigInt(cells[at])) : cells[at]}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

function Warnings({ all = [] }: { all?: readonly string[] }): JSX.Element[] {
  return all.map((text) => (
    <Notice key={text} tone="warn">
      {text}
    </Notice>
  ));
}

function Previewed({ preview }: { preview: Preview | null }): JSX.Element {
  if (!preview)
    return <Empty title="A large gzipped TsFile has no preview">Unpack it to see one.</Empty>;
  const { format, parts, moreParts, warnings } = preview;
  if (parts.length === 0) return <Empty title="The file has no rows" />;
  return (
    <>
      <h3>
        The first rows, as they will be stored <Tag>{FORMATS[format]}</Tag>
      </h3>
      <Warnings all={warnings} />
      {parts.map((part) => (
        <Part key={nameOf(part.target)} part={part} />
      ))}
      {moreParts > 0 && (
        <small>
          And at least {plural(moreParts, "other device or table", "other devices or tables")}.
        </small>
      )}
    </>
  );
}

function ExploreLink({ target }: { target?: PreviewTarget }): JSX.Element {
  const databases = useDatabases().data;
  const params =
    target?.model === "tree"
      ? {
          database: databases?.find(({ name }) => isUnder(target.device, name))?.name,
          device: target.device,
        }
      : { database: target?.database, table: target?.table };
  return (
    <a className="button" href={href("/explore", params)}>
      Explore it
    </a>
  );
}

function Status({
  job: { file, progress },
  target,
}: {
  job: FileImport;
  target?: PreviewTarget;
}): JSX.Element | null {
  const resuming = "Resume sends the file again, and skips what is stored.";
  switch (progress.kind) {
    case "ready":
      return null;
    case "sending": {
      const isSent = progress.sentBytes >= file.size;
      return (
        <label className="progress">
          <progress max={file.size} value={isSent ? undefined : progress.sentBytes} />
          {isSent
            ? "Sent. The service is storing it…"
            : `Sent ${bytes(progress.sentBytes)} of ${bytes(file.size)}`}
        </label>
      );
    }
    case "cancelled":
      return (
        <Notice tone="warn">
          <strong>Cancelled</strong> after {bytes(progress.sentBytes)} of {bytes(file.size)} were
          sent. What had reached the service may be stored. {resuming}
        </Notice>
      );
    case "failed": {
      const { error } = progress;
      return (
        <Notice tone="bad">
          <strong>The import failed.</strong> {error.message}{" "}
          {error.code === "NETWORK" && "A part of the file may be stored. "}
          {error.retryable && resuming}
          {hasStatus(error, 413) && "The command headrace import sends a file in parts."}
        </Notice>
      );
    }
    case "done": {
      const { points, expiredRows, warnings = [] } = progress.imported;
      const expired = expiredRows
        ? [`Left out as older than their TTL: ${plural(expiredRows, "row")}.`]
        : [];
      return (
        <>
          <Notice tone="good" action={<ExploreLink target={target} />}>
            <strong>Imported {plural(points, "point")}</strong> from {file.name}.
          </Notice>
          <Warnings all={[...warnings, ...expired]} />
        </>
      );
    }
  }
}

function Job({ job, options }: { job: FileImport; options: ImportOptions }): JSX.Element {
  const { file, progress, key } = job;
  const enabled = useIsSettled(queryOf(options)) && progress.kind === "ready";
  const load = useLoad(["preview", key], (signal) => previewFile(file, options, signal), {
    enabled,
  });
  // The file's fault or an option's, as against the service's or the user's privileges.
  const refusal =
    load.error &&
    (!(load.error instanceof HeadraceError) ||
      ([400, null].includes(load.error.status) && !load.error.retryable))
      ? load.error.message
      : undefined;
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
  return (
    <Card title="Import a file" isPadded>
      <DropZone file={job?.file} />
      {job && (job.options ? <Job job={job} options={job.options} /> : <Loading />)}
    </Card>
  );
}
