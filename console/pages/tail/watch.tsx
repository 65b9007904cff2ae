import { type JSX, useEffect, useEffectEvent, useRef, useState } from "react";
import { HeadraceError } from "../../../clients/typescript/index.ts";
import { useParam } from "../../address.ts";
import { client, hasStatus, path } from "../../api/client.ts";
import { checkSession, REFRESH_MS } from "../../api/load.ts";
import { shortened } from "../../delivery/message.ts";
import { plural } from "../../format.ts";
import { Button } from "../../ui/button.tsx";
import { Search } from "../../ui/forms.tsx";
import { Badge, Card, Notice } from "../../ui/layout.tsx";
import { Empty, Forbidden, Loading } from "../../ui/states.tsx";
import { useZone } from "../../zone.ts";
import { LINES_KEPT, type Line, matcherOf, NO_LINES, type TailReply, withReply } from "./lines.ts";

const WAIT_MS = 10_000;
/** A poll that takes this much longer than it was told to wait has lost its server. */
const PATIENCE_MS = 10_000;
/** Nobody reads faster, and a busy topic would otherwise be asked without a break. */
const PACE_MS = 250;
const MESSAGES_MAX = 1000;

/** A burst is read to its end. After this many replies in a row that are behind, the page skips. */
const BEHIND_REPLIES_MAX = 3;

type Reply = Omit<TailReply, "skipsAhead"> & { readonly cursor: string; readonly behind: boolean };

type Link = "connecting" | "live" | Error;

/** It goes on from its cursor after a pause or a failure, so neither leaves a gap unsaid. */
function useTail(topic: string, isPaused: boolean, onReply: (reply: TailReply) => void): Link {
  const [link, setLink] = useState<Link>("connecting");
  const cursor = useRef<string>(undefined);
  const take = useEffectEvent(onReply);
  useEffect(() => {
    if (isPaused) return;
    const leaving = new AbortController();
    let behindReplies = 0;
    const ask = async (waitMs: number): Promise<void> => {
      if (leaving.signal.aborted) return;
      try {
        const signal = AbortSignal.any([leaving.signal, AbortSignal.timeout(waitMs + PATIENCE_MS)]);
        const body = { cursor: cursor.current, waitMs, maxMessages: MESSAGES_MAX };
        const reply = await client.request<Reply>("POST", path`/v1/topics/${topic}/tail`, body, {
          signal,
        });
        behindReplies = reply.behind ? behindReplies + 1 : 0;
        const skipsAhead = behindReplies >= BEHIND_REPLIES_MAX;
        cursor.current = skipsAhead ? undefined : reply.cursor;
        take({ ...reply, skipsAhead });
        setLink("live");
        setTimeout(ask, PACE_MS, skipsAhead ? 0 : WAIT_MS);
      } catch (error) {
        if (leaving.signal.aborted) return;
        checkSession(error);
        setLink(error as Error);
        if (!(error instanceof HeadraceError) || error.retryable) setTimeout(ask, REFRESH_MS, 0);
      }
    };
    setLink("connecting");
    void ask(0);
    return () => leaving.abort();
  }, [topic, isPaused]);
  return link;
}

function Rows({ lines }: { lines: readonly Line[] }): JSX.Element {
  const zone = useZone();
  return (
    <table aria-label="New rows" className="tail">
      <thead>
        <tr>
          <th scope="col">Time ({zone.name})</th>
          <th scope="col">Device or table</th>
          <th scope="col">Values</th>
        </tr>
      </thead>
      <tbody>
        {lines.map((line) =>
          "gap" in line ? (
            <tr key={line.key} className="gap">
              <td colSpan={3}>{line.gap}</td>
            </tr>
          ) : (
            <tr key={line.key} className="code">
              <td data-title="Time">{line.time !== null && zone.instant(line.time)}</td>
              <td data-title="Of">{line.target}</td>
              <td data-title="Values">{shortened(line.values)}</td>
            </tr>
          ),
        )}
      </tbody>
    </table>
  );
}

function LinkBadge({ link, isPaused }: { link: Link; isPaused: boolean }): JSX.Element {
  if (isPaused) return <Badge tone="idle">Paused</Badge>;
  if (link === "connecting") return <Badge tone="idle">Connecting</Badge>;
  return link === "live" ? <Badge tone="good">Live</Badge> : <Badge tone="bad">Interrupted</Badge>;
}

export function Watch({ topic }: { topic: string }): JSX.Element {
  const [filter, setFilter] = useParam("q");
  const [{ lines, seen, skips }, setLines] = useState(NO_LINES);
  const [isPaused, setPaused] = useState(false);
  const link = useTail(topic, isPaused, (reply) =>
    setLines((old) => withReply(old, reply, filter)),
  );
  if (link instanceof Error && hasStatus(link, 403)) return <Forbidden>{link.message}</Forbidden>;
  const matches = matcherOf(filter);
  const shown = lines.filter((line) => "gap" in line || matches(line));
  const waiting = filter ? "Waiting for a row that matches" : "Waiting for the next write";
  return (
    <Card>
      <div className="list">
        <div className="toolbar">
          <Search
            label="Filter rows"
            value={filter}
            onChange={(q) => setFilter(q, { replace: true })}
          />
          <Button icon={isPaused ? "play" : "pause"} onClick={() => setPaused(!isPaused)}>
            {isPaused ? "Resume" : "Pause"}
          </Button>
          <span role="status">
            <LinkBadge link={link} isPaused={isPaused} />
          </span>
          {skips > 0 && <Badge tone="warn">Skipped {plural(skips, "time")}</Badge>}
          <span className="muted tally">
            {plural(seen, "row")} seen
            {lines.length === LINES_KEPT && `, the latest ${LINES_KEPT} kept`}
          </span>
        </div>
        {link instanceof Error && !isPaused && <Notice tone="bad">{link.message}</Notice>}
        {shown.length > 0 && <Rows lines={shown} />}
        {shown.length === 0 && !isPaused && link === "connecting" && <Loading />}
        {shown.length === 0 && !isPaused && link === "live" && <Empty title={waiting} />}
      </div>
    </Card>
  );
}
