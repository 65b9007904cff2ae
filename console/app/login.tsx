import { type JSX, useState } from "react";
import { logIn } from "../api/session.ts";
import { Button } from "../ui/button.tsx";
import { Field, Form, type Submit } from "../ui/forms.tsx";
import { Notice } from "../ui/layout.tsx";
import { Logo } from "./logo.tsx";

/** It stands in for whatever page the address names, and gives way to that. */
export function Login({ hasEnded }: { hasEnded: boolean }): JSX.Element {
  const [byToken, setByToken] = useState(false);
  const submit: Submit = async (field) => {
    await logIn(
      byToken
        ? { token: field("token").trim() }
        : { user: field("user").trim(), password: field("password") },
    );
  };
  return (
    <main className="login">
      <div className="card">
        <h1>
          <Logo />
        </h1>
        {hasEnded && (
          <Notice tone="warn">Your session has ended. Log in to go on where you were.</Notice>
        )}
        <Form verb="Log in" onSubmit={submit}>
          {byToken ? (
            <Field label="Token" name="token" type="password" autoComplete="off" autoFocus />
          ) : (
            <>
              <Field label="User" name="user" defaultValue="root" autoComplete="username" />
              <Field
                label="Password"
                name="password"
                type="password"
                autoComplete="current-password"
                autoFocus
              />
            </>
          )}
        </Form>
        <Button kind="quiet" onClick={() => setByToken(!byToken)}>
          Use a {byToken ? "password" : "token"} instead
        </Button>
      </div>
    </main>
  );
}
