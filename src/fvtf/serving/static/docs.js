// Draws openapi.json, with a form that sends each call.

import { send } from "./api.js";
import { $, fill, h } from "./dom.js";

const spec = await (await send("openapi.json")).json();
const resolved = (schema) => (schema.$ref ? spec.components.schemas[schema.$ref.split("/").pop()] : schema);

const prose = (text) => h("p", {}, text.split("`").map((part, n) => (n % 2 ? h("code", {}, part) : part)));

function typeOf(given) {
  const schema = resolved(given);
  if (schema.anyOf) return schema.anyOf.filter(({ type }) => type !== "null").map(typeOf).join(" | ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (schema.properties) return `{${Object.entries(schema.properties).map(([name, part]) => `${name}: ${typeOf(part)}`).join(", ")}}`;
  if (schema.type === "array") return `[${typeOf(schema.items)}]`;
  if (schema.additionalProperties?.type) return `{…: ${typeOf(schema.additionalProperties)}}`;
  return schema.contentEncoding ?? [schema.type ?? "any"].flat().join(" | ");
}

function field({ name, schema, required }) {
  const bounded = schema.anyOf?.[0] ?? schema;
  const most = bounded.maximum ?? bounded.maxItems ?? bounded.maxProperties;
  const notes = [
    required && "Required.",
    schema.description,
    ["string", "number"].includes(typeof schema.default) && schema.default !== "" && `Default ${schema.default}.`,
    most && `At most ${most.toLocaleString("en")}.`,
  ];
  return [h("dt", {}, h("code", {}, name)), h("dd", {}, h("code.quiet", {}, typeOf(schema)), prose(notes.filter(Boolean).join(" ")))];
}

function call(path, method, operation) {
  const body = operation.requestBody && resolved(operation.requestBody.content["application/json"].schema);
  const fields = body
    ? Object.entries(body.properties).map(([name, schema]) => ({ name, schema, required: body.required?.includes(name) }))
    : (operation.parameters ?? []);
  const answer = operation.responses[200].content?.["application/json"]?.schema;
  const needed = fields.filter(({ required }) => required).map(({ name }) => `${name}=`).join("&");
  const input = body
    ? h("textarea", { "aria-label": "Body", rows: 3, spellcheck: "false" }, JSON.stringify(body.examples[0]))
    : fields.length > 0 && h("input", { "aria-label": "Query", placeholder: "name=value&…", value: needed });
  const output = h("pre", { "aria-live": "polite", tabindex: 0, hidden: "" });
  const onsubmit = async (event) => {
    event.preventDefault();
    const response = await (body ? send(path.slice(1), input.value || " ") : send(`${path.slice(1)}?${input.value ?? ""}`));
    const type = response.headers.get("content-type");
    const text = type.includes("json") ? JSON.stringify(await response.json(), null, 2) : type.startsWith("text") ? await response.text() : type;
    fill(output, `${response.status} ${response.statusText}\n${text}`).hidden = false;
  };
  return h("details", {},
    h("summary", {}, h(`span.method.${method}`, {}, method.toUpperCase()), h("code", {}, path), h("span.quiet", {}, operation.summary)),
    h("form", { onsubmit },
      operation.description && prose(operation.description),
      h("dl", {}, fields.map(field), answer && [h("dt", {}, "Answer"), h("dd", {}, h("code.quiet", {}, typeOf(answer)))]),
      input,
      h("button.button.main", {}, "Send"),
      output));
}

const calls = Object.entries(spec.paths).flatMap(([path, methods]) => Object.entries(methods).map((entry) => [path, ...entry]));
fill($("calls"),
  h("h1", {}, "HTTP calls"),
  h("p.quiet", {}, spec.info.description),
  spec.tags.map(({ name }) => [h("h2", {}, name), calls.filter(([, , { tags }]) => tags[0] === name).map((each) => call(...each))]));
