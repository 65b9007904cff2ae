import { type JSX, useState } from "react";
import { DialogButton } from "../ui/dialog.tsx";
import { Form, Select } from "../ui/forms.tsx";
import { BROWSER_ZONE, chooseZone, useZone } from "../zone.ts";

function ZoneForm({ current }: { current: string }): JSX.Element {
  const [zone, setZone] = useState(current);
  const zones = new Set(["UTC", BROWSER_ZONE, current, ...Intl.supportedValuesOf("timeZone")]);
  return (
    <Form verb="Use this zone" onSubmit={async () => void chooseZone(zone)}>
      <Select label="Zone" value={zone} options={[...zones]} onChange={setZone} />
      <p className="muted">
        Every time is shown and typed in this zone. This browser's own is {BROWSER_ZONE}.
      </p>
    </Form>
  );
}

export function ZoneChoice(): JSX.Element {
  const { name } = useZone();
  return (
    <DialogButton kind="quiet" icon="clock" label={`Times in ${name}`} title="Time zone">
      <ZoneForm current={name} />
    </DialogButton>
  );
}
