import type { JSX } from "react";
import { client } from "../../api/client.ts";
import { type Pipe, pipeRoute, sinkOf } from "../../api/deployment.ts";
import { useSession } from "../../api/session.ts";
import { plural } from "../../format.ts";
import { Snippet } from "../../ui/button.tsx";
import { ConfirmButton } from "../../ui/dialog.tsx";
import { Card, Notice } from "../../ui/layout.tsx";

const COMPARABLE_SINKS = ["headrace-sink", "iotdb-thrift-sink"];

function shellWord(text: string): string {
  return /^\w[\w.-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** The command does it, since it takes the receiver's password, which the service never gives out. */
function Verify({ pipe }: { pipe: Pipe }): JSX.Element {
  const { user } = useSession();
  if (!COMPARABLE_SINKS.includes(sinkOf(pipe).toLowerCase()))
    return (
      <p>
        Only another Headrace or an IoTDB can be compared, and this pipe sends to {sinkOf(pipe)}.
      </p>
    );
  const command = [
    `npx headrace verify ${shellWord(pipe.name)} --dialect ${pipe.dialect}`,
    `--url ${location.origin} --user ${shellWord(user)} --password YOURS --to-password THEIRS`,
  ];
  return (
    <>
      <p>This compares every point at both ends, and names each range that differs:</p>
      <Snippet label="the command" text={command.join(" \\\n  ")} />
      <p>
        Add <code>--repair</code> to send what the receiver lacks, and <code>--bring-back</code> to
        fetch what only the receiver has.
      </p>
    </>
  );
}

export function Conflicts({ pipe }: { pipe: Pipe }): JSX.Element {
  const accept = async (): Promise<string> => {
    await client.request("DELETE", pipeRoute(pipe, "/gap"));
    return `The ${pipe.dialect} pipe ${pipe.name} no longer reports the gap.`;
  };
  return (
    <>
      <Card title="Lost conflicts" isPadded>
        <p>
          <strong>{plural(pipe.supersededCells, "cell")}</strong> that this pipe sent lost at the
          receiver to a later write or deletion. Only a receiver that is a Headrace tells of this.
        </p>
        <p className="muted">
          The later change wins at every site, so a lost conflict needs no repair. If the count
          keeps rising, two sites write the same series at the same times.
        </p>
        {pipe.typeDifference && <Notice tone="warn">{pipe.typeDifference}</Notice>}
      </Card>
      <Card
        title="Verify both ends"
        isPadded
        actions={
          pipe.gap && (
            <ConfirmButton label="Accept the gap" title="Accept the gap" onConfirm={accept}>
              The pipe stops saying that its receiver lacks data. Nothing is repaired.
            </ConfirmButton>
          )
        }
      >
        <Verify pipe={pipe} />
      </Card>
    </>
  );
}
