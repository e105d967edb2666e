// Writes docs/api.md from the type definitions. With `--check`, it fails if that is out of date.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

const [DEFINITIONS, PAGE] = ["game-node/runtime/outrigger.d.luau", "docs/api.md"];
const OPERATORS = { __add: "+", __sub: "-", __mul: "*", __div: "/" };

/** Gives the sections, each with its declarations, and each of those with its members. */
function parse(source) {
  const sections = [];
  let description = [];
  for (const line of source.slice(source.indexOf("-- # ")).split("\n")) {
    const [section, text] = [sections.at(-1), line.trim()];
    if (line.startsWith("-- # ")) sections.push({ title: line.slice(5), intro: [], declarations: [] });
    else if (line.startsWith("-- ")) section.intro.push(line.slice(3));
    else if (text.startsWith("--- ")) description.push(text.slice(4));
    else if (!/^($|--|end$|}$|\[string]|type )/.test(text)) {
      assert.ok(description.length > 0, `${DEFINITIONS} has no description for: ${text}`);
      const into = line.startsWith("\t") ? section.declarations.at(-1).members : section.declarations;
      into.push({ text, description: description.join(" "), members: [] });
      description = [];
    }
  }
  return sections;
}

/** Writes a member as a script would use it. */
function usage(owner, text) {
  const plain = text
    .replace(/^read |,$/g, "")
    .replace(/^(\w+): (?:<.*?>)?(\(.*\)) -> ((?:(?!->).)*)$/, "function $1$2: $3");
  const [, name, parameters, results] = plain.match(/^function (\w+)\((.*)\): (.*)$/) ?? [];
  if (!name) return `${owner}.${plain}`;
  const rest = parameters.replace(/^self(: \w+)?(, )?/, "");
  if (name === "__unm") return `-${owner}`;
  if (name in OPERATORS) return `${owner} ${OPERATORS[name]} (${rest}): ${results}`;
  return `${owner}${rest === parameters ? "." : ":"}${name}(${rest})${results === "()" ? "" : `: ${results}`}`;
}

function memberLines(owner, members) {
  const adds = members.flatMap(({ text }) => text.match(/^function add\(self, class: "(\w+)"/)?.[1] ?? []);
  return members.flatMap(({ text, description }) => {
    if (!text.startsWith("function add(")) return `- \`${usage(owner, text)}\`<br>${description}`;
    if (!text.includes(`"${adds[0]}"`)) return [];
    const classes = adds.map((name) => `[${name}](#${name.toLowerCase()})`).join(", ");
    return `- \`${owner}:add(class: string, properties: Properties?)\`<br>${description} The classes are ${classes}.`;
  });
}

function declarationLines({ text, description, members }) {
  const [, name, base] = text.match(/^(?:declare (?:extern type |function )?|export type )(\w+)(?: extends (\w+))?/);
  const isOneLine = !/( with|{)$/.test(text);
  const signature = text.replace(/^(declare (function )?|export )|: \(\)$/g, "");
  return [
    `### ${name}`,
    ...(isOneLine ? [`\`${signature}\``] : []),
    base ? `${description} It also has the members of [${base}](#${base.toLowerCase()}).` : description,
    ...(members.length > 0 ? [memberLines(name, members).join("\n")] : []),
  ];
}

const sections = parse(readFileSync(DEFINITIONS, "utf8"));
const anchor = (title) => title.toLowerCase().replaceAll(",", "").replaceAll(" ", "-");
const page = [
  `<!-- docs/api.js makes this from ${DEFINITIONS}. -->`,
  "# API reference",
  "This is all that Outrigger adds to [Luau's own libraries](https://luau.org/library). Your editor shows the same descriptions, from the `outrigger.d.luau` that `outrigger new` puts in your game. [Limits](limits.md) and [error codes](errors.md) have pages of their own.",
  sections.map(({ title }) => `- [${title}](#${anchor(title)})`).join("\n"),
  ...sections.flatMap((it) => [`## ${it.title}`, it.intro.join(" "), ...it.declarations.flatMap(declarationLines)]),
].join("\n\n");

if (!process.argv.includes("--check")) writeFileSync(PAGE, `${page}\n`);
assert.ok(readFileSync(PAGE, "utf8") === `${page}\n`, `${PAGE} is out of date: run \`node docs/api.js\``);
