import type { JSX } from "react";
import { isUnder } from "../../../core/path.ts";
import type { PreviewTarget } from "../../../formats/preview.ts";
import { href } from "../../address.ts";
import { hasStatus } from "../../api/client.ts";
import { useDatabases } from "../../api/databases.ts";
import { bytes, plural } from "../../format.ts";
import { Notice } from "../../ui/layout.tsx";
import { Warnings } from "./preview-tables.tsx";
import type { FileImport } from "./upload.ts";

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

export function Status({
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
