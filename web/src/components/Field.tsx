import type { ComponentChildren } from "preact";

/** The attributes that tie an input to its label and its error. */
export interface InputProps {
  id: string;
  name: string;
  "aria-describedby": string;
  "aria-invalid": boolean;
}

interface Props {
  name: string;
  label: string;
  hint?: string;
  error?: ComponentChildren;
  children: (input: InputProps) => ComponentChildren;
}

/** A labelled form input, with its hint or its error below it. */
export function Field({ name, label, hint, error, children }: Props) {
  const id = `field-${name}`;
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({ id, name, "aria-describedby": `${id}-notes`, "aria-invalid": Boolean(error) })}
      <div id={`${id}-notes`}>
        {error ? (
          <div class="error" role="alert">
            {error}
          </div>
        ) : (
          <small>{hint}</small>
        )}
      </div>
    </div>
  );
}

/** Returns a submit handler that passes on the form's data without reloading the page. */
export function onSubmit(handle: (form: FormData) => void) {
  return (event: Event) => {
    event.preventDefault();
    handle(new FormData(event.currentTarget as HTMLFormElement));
  };
}

/** Returns the trimmed text of a form field. */
export function textOf(form: FormData, name: string): string {
  return String(form.get(name) ?? "").trim();
}
