// The OpenAPI document as a page.

import { call } from "./api.js";
import { byId, fill, html, joined } from "./dom.js";
import { count } from "./format.js";

const LIMITS = {
  minimum: (n) => `from ${count(n)}`,
  maximum: (n) => `up to ${count(n)}`,
  maxLength: (n) => `at most ${count(n)} characters`,
  maxItems: (n) => `at most ${count(n)}`,
  maxProperties: (n) => `at most ${count(n)} names`,
  default: (value) => `default ${JSON.stringify(value)}`,
};

const prose = (text = "") => text.split("`").map((part, place) => (place % 2 ? html("code", {}, part) : part));
// On one line, with a space after each comma and colon.
const json = (value) => JSON.stringify(value, null, 1).replace(/,\n */g, ", ").replace(/\n */g, "");
const nameOf = (reference) => reference.split("/").at(-1);
const row = (head, ...cell) => html("tr", {}, html("th", { scope: "row" }, head), html("td", {}, cell));
const table = (rows) => html("table", {}, html("tbody", {}, rows));
const part = (heading, content) => content && [html("h4", {}, heading), content];

function typeOf(schema) {
  if (schema.$ref) return html("a", { href: `#${nameOf(schema.$ref)}` }, nameOf(schema.$ref));
  if (schema.anyOf && !schema.type) return joined(schema.anyOf.map(typeOf), " or ");
  if (schema.items) return ["list of (", typeOf(schema.items), ")"];
  if (schema.additionalProperties?.$ref) return ["object of ", typeOf(schema.additionalProperties)];
  return [schema.type ?? "any"].flat().join(" or ");
}

function summary(schema, required) {
  const limits = Object.entries(LIMITS).filter(([key]) => schema[key] != null);
  const notes = [typeOf(schema), required && "required", ...limits.map(([key, say]) => say(schema[key]))];
  return [prose(schema.description), html("span", { class: "hint" }, joined(notes.filter(Boolean), " · "))];
}

const field = (name, schema, required) => row(html("code", {}, name), summary(schema, required));

function fields(schema) {
  if (schema.items) return [html("p", {}, summary(schema)), fields(schema.items)];
  const rows = Object.entries(schema.properties).map(([name, one]) => field(name, one, schema.required?.includes(name)));
  return [schema.description && html("p", { class: "muted" }, prose(schema.description)), table(rows)];
}

function command({ method, path, parameters, requestBody }) {
  const url = new URL(`.${path.replace(/{(\w+)}/, (_, name) => parameters.find((one) => one.name === name).example)}`, location);
  for (const one of parameters) if (one.in === "query") url.searchParams.set(one.name, one.example);
  const body = requestBody ? ` \\\n  -d '${json(requestBody.content["application/json"].example)}'` : "";
  return `curl ${method === "delete" ? "-X DELETE " : ""}'${url}'${body}`;
}

function operation(one) {
  const request = one.requestBody?.content["application/json"];
  const [[kind, reply]] = Object.entries(one.responses[200].content);
  const errors = Object.keys(one.responses).filter((status) => status >= 400);
  return html("section", { class: "card", id: one.operationId },
    html("h3", {}, one.summary),
    html("p", {}, html("span", { class: "tag method" }, one.method.toUpperCase()), html("code", {}, one.path)),
    html("p", { class: "muted" }, prose(one.description), one.security && " It needs no key."),
    part("Parameters", one.parameters.length > 0 && table(one.parameters.map((p) => field(p.name, p.schema, p.required)))),
    part("Body", request && fields(request.schema)),
    part("Example", html("pre", {}, command(one))),
    part(["Reply: ", reply.schema ? typeOf(reply.schema) : kind], reply.example ? html("pre", {}, json(reply.example)) : []),
    html("p", { class: "hint" }, html("a", { href: "#errors" }, "Errors"), `: ${errors.join(", ")}`));
}

function show({ info, tags, paths, components }) {
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, one]) => ({ path, method, ...one })));
  const groups = tags.map(({ name }) => [name, operations.filter((one) => one.tags.includes(name))]);
  const errors = Object.entries(components.responses).map(([status, one]) => row(status, prose(one.description)));
  const schema = ([name, one]) => html("section", { class: "card", id: name }, html("h3", {}, name), fields(one));
  const entry = (id, text) => html("a", { href: `#${id}` }, text);
  fill(byId("contents"),
    groups.map(([name, group]) => [html("strong", {}, name), group.map((one) => entry(one.operationId, one.summary))]),
    html("strong", {}, "Reference"), entry("errors", "Errors"), entry("schemas", "Schemas"));
  fill(byId("reference"),
    [...byId("reference").children],
    html("p", {}, prose(info.description)),
    groups.map(([name, group]) => [html("h2", {}, name), group.map(operation)]),
    html("h2", { id: "errors" }, "Errors"),
    html("section", { class: "card" }, html("p", {}, "The body is a ", entry("Failure", "Failure"), "."), table(errors)),
    html("h2", { id: "schemas" }, "Schemas"),
    Object.entries(components.schemas).map(schema));
  byId(location.hash.slice(1))?.scrollIntoView();
}

call("openapi.json").then(show, (error) => byId("reference").append(html("p", { class: "notice bad" }, error.message)));
