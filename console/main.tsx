import { QueryClientProvider } from "@tanstack/react-query";
import { type JSX, useState } from "react";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import { usePath } from "./address.ts";
import { queryClient } from "./api/load.ts";
import { SessionContext, useSessionLoad } from "./api/session.ts";
import { Login } from "./app/login.tsx";
import { Shell } from "./app/shell.tsx";
import { Failed, Loading } from "./ui/states.tsx";

function App(): JSX.Element {
  const { data: session, error, reload } = useSessionLoad();
  const [hadSession, setHadSession] = useState(false);
  if (session && !hadSession) setHadSession(true);
  if (session === null) return <Login hasEnded={hadSession} />;
  if (session === undefined)
    return <main>{error ? <Failed error={error} onRetry={reload} /> : <Loading />}</main>;
  return (
    <SessionContext value={session}>
      <Shell key={session.user} />
    </SessionContext>
  );
}

createRoot(document.getElementById("app") as HTMLElement).render(
  <QueryClientProvider client={queryClient}>
    <Router hook={usePath}>
      <App />
    </Router>
  </QueryClientProvider>,
);
