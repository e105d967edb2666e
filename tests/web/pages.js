// Chromium, and what the tests do with pages. With SCREENSHOTS set to a folder, pictures go there.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { PATIENCE } from "./harness.js";

export const PHONE = { viewport: { width: 390, height: 664 }, hasTouch: true, isMobile: true };
export const MARKUP = "<img src=x onerror=alert(1)>";

const executablePath =
  process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

/** A tab that fails the test if it raises an error or takes anybody's text for markup. */
export async function open(t, url, options = {}) {
  const [page, faults] = [
    await browser
      .newContext({ viewport: { width: 1280, height: 800 }, ignoreHTTPSErrors: true, ...options })
      .then((it) => it.newPage()),
    [],
  ];
  page.setDefaultTimeout(PATIENCE);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => request.url().endsWith("/x") && faults.push("markup was loaded"));
  t.after(async () => {
    const images = await page.locator("img").count();
    await page.context().close();
    assert.deepEqual([faults, images], [[], 0]);
  });
  await page.goto(url);
  return page;
}

/** Joins the arena. */
export async function enter(t, { url }, name, options) {
  const page = await open(t, url, options);
  await page.getByLabel("Your name").fill(name);
  await page.keyboard.press("Enter");
  const server = (await page.getByText("On server").textContent()).split(" ").at(-1);
  const say = async (text) => {
    await page.getByLabel("Chat").fill(text);
    await page.keyboard.press("Enter");
  };
  return { page, server, say };
}

export const sees = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();
export const shoot = (page, name) =>
  process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
