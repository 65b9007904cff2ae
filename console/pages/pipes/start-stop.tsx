import type { JSX } from "react";
import { client } from "../../api/client.ts";
import { type Pipe, pipeRoute } from "../../api/deployment.ts";
import { ActionButton } from "../../ui/button.tsx";

export function StartStop({ pipe }: { pipe: Pipe }): JSX.Element | null {
  if (pipe.consensus) return null;
  const isRunning = pipe.state === "RUNNING";
  const change = async (): Promise<string> => {
    await client.request("POST", pipeRoute(pipe, isRunning ? "/stop" : "/start"));
    return `${isRunning ? "Stopped" : "Started"} the ${pipe.dialect} pipe ${pipe.name}.`;
  };
  return (
    <ActionButton icon={isRunning ? "pause" : "play"} action={change}>
      {isRunning ? "Stop" : "Start"}
    </ActionButton>
  );
}
