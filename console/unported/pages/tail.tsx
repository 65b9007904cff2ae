// biome-ignore-all lint/correctness/useExhaustiveDependencies: these effects run by their key alone.
import type { JSX } from "react";
import { useEffect, useState } from "react";
import { HeadraceError } from "../../../clients/typescript/index.ts";
import { messageOf } from "../../../core/errors.ts";
import { withJitter } from "../../../core/retry.ts";
import { list, listSubscriptions, type Message, path, type Topic, useSession } from "../api.ts";
import { plural } from "../format.ts";
import { href, REFRESH_MS, useLoad, usePlace } from "../hooks.ts";
import { Select } from "../ui/forms.tsx";
import { Alert, Card, Empty, Loaded, Page, Warning } from "../ui/layout.tsx";
import { type Line, linesOf } from "../ui/messages.tsx";
import { Table } from "../ui/table.tsx";

const LINES_KEPT = 200;
const WAIT_MS = 10_000;
/** Nobody reads faster, and a busy topic would otherwise be asked without a break. */
const PACE_MS = 250;
const MESSAGES_MAX = 1000;

interface Reply {
  readonly messages: readonly Message[];
  readonly cursor: string;
  readonly missed: number;
}

function Watch({ topic }: { topic: string }): JSX.Element {
  const { client, precision } = useSession();
  const [lines, setLines] = useState<readonly Line[]>([]);
  const [missed, setMissed] = useState(0);
  const [isPaused, setPaused] = useState(false);
  const [link, setLink] = useState<{ isLive?: boolean; error?: string }>({});
  useEffect(() => {
    if (isPaused) return;
    const leaving = new AbortController();
    const { signal } = leaving;
    const ask = async (cursor?: string): Promise<void> => {
      if (signal.aborted) return;
      try {
        const body = { cursor, waitMs: cursor ? WAIT_MS : 0, maxMessages: MESSAGES_MAX };
        const route = path`/v1/topics/${topic}/tail`;
        const reply = await client.request<Reply>("POST", route, body, { signal });
        const news = reply.messages
          .slice(-LINES_KEPT)
          .flatMap((message) => linesOf(message, precision, LINES_KEPT));
        setLines((old) => [...news.toReversed(), ...old].slice(0, LINES_KEPT));
        setMissed((old) => old + reply.missed);
        setLink({ isLive: true });
        // A full reply means that the page is behind, so it skips to the present.
        setTimeout(ask, PACE_MS, reply.messages.length < MESSAGES_MAX ? reply.cursor : undefined);
      } catch (error) {
        if (signal.aborted) return;
        setLink({ error: messageOf(error) });
        if (error instanceof HeadraceError && error.retryable)
          setTimeout(ask, withJitter(REFRESH_MS), cursor);
      }
    };
    void ask();
    return () => {
      leaving.abort();
      setLink({});
    };
  }, [isPaused]);
  const state = link.isLive ? "Live" : "Connecting";
  return (
    <Card
      title={isPaused ? "Paused" : state}
      actions={
        <button type="button" onClick={() => setPaused(!isPaused)}>
          {isPaused ? "Resume" : "Pause"}
        </button>
      }
    >
      <Alert error={link.error} />
      <Warning text={missed > 0 ? `${plural(missed, "write")} left the log unseen.` : null} />
      <Table
        label="New rows"
        columns={[
          ["Time", (line) => line.time, "code"],
          ["Device or table", (line) => line.target, "code"],
          ["Values", (line) => line.values, "code"],
        ]}
        rows={lines}
        empty="Waiting for the next write."
      />
    </Card>
  );
}

export function Tail(): JSX.Element {
  const { client, system } = useSession();
  const wanted = usePlace().params.get("topic");
  const load = useLoad(async () =>
    system
      ? (await list<Topic>(client, "topics")).map(({ name }) => name)
      : (await listSubscriptions(client)).map(({ topic }) => topic),
  );
  const topics = [...new Set([...(load.data ?? []), ...(wanted ? [wanted] : [])])];
  const topic = wanted || topics[0];
  const choose = (chosen: string): void => location.assign(href("tail", { topic: chosen }));
  return (
    <Page
      title="Live tail"
      about="A topic's new rows, the latest first. Watching consumes nobody's messages."
      actions={topic && <Select label="Topic" value={topic} options={topics} onChange={choose} />}
    >
      <Loaded load={load}>
        {() =>
          topic ? (
            <Watch key={topic} topic={topic} />
          ) : (
            <Empty>
              No topic to watch yet. Make one under{" "}
              <a href={href("subscriptions")}>Topics and groups</a>.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
