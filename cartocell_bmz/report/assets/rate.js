const byId = (id) => document.getElementById(id);
const { groups, reject, spheroids } = JSON.parse(byId("data").textContent);
const slices = {};
const [viewer, slider] = [byId("viewer"), byId("slice")];
let rater, ratings, strip;
let at = 0;
let isSaved = true;

window.takeSlices = (more) => Object.assign(slices, more);

const storageKey = () => `cartocell-bmz ratings by ${rater.toLowerCase()}`;
const stored = () => JSON.parse(localStorage.getItem(storageKey()) ?? "{}");
const groupOf = (spheroid) => [...groups, reject].find((group) => group === ratings[spheroid.key]?.group);
const firstUnrated = () => (spheroids.findIndex((s) => !groupOf(s)) + spheroids.length + 1) % (spheroids.length + 1);

function load({ image, key }) {
  if (key in slices) return Promise.resolve();
  return new Promise((resolve) => {
    const src = `figures/slices/${encodeURIComponent(image)}.js`;
    document.head.append(Object.assign(document.createElement("script"), { src, onload: resolve, onerror: resolve }));
  });
}

function go(step) {
  // Skipping would turn a random sample into the easy cases.
  const place = Math.max(0, Math.min(at + step, firstUnrated()));
  // Showing the same one again would lose its slice, and any key pressed while it loads.
  if (place !== at) show(place);
}

async function show(place) {
  at = place;
  const spheroid = spheroids[at];
  const done = spheroids.filter(groupOf).length;
  strip = null;
  viewer.hidden = slider.hidden = !spheroid;
  for (const button of byId("choices").children) {
    button.setAttribute("aria-pressed", Boolean(spheroid) && button.value === groupOf(spheroid));
  }
  if (!spheroid) {
    byId("height").textContent = "";
    byId("progress").textContent = `All ${done} are rated. Save them.`;
    return;
  }
  await load(spheroid);
  if (!slices[spheroid.key]) {
    viewer.hidden = true;
    byId("progress").textContent = "Its slices are missing. This page works only inside its results folder.";
    return;
  }
  const picture = Object.assign(new Image(), { src: `data:image/jpeg;base64,${slices[spheroid.key].strip}` });
  await picture.decode();
  if (spheroid !== spheroids[at]) return;
  strip = { picture, heights: slices[spheroid.key].heights };
  slider.max = strip.heights.length - 1;
  scrollTo(strip.heights.indexOf(0));
  byId("progress").textContent = `Spheroid ${at + 1} of ${spheroids.length}. Rated: ${done}.`;
}

function scrollTo(slice) {
  if (!strip) return;
  slider.value = slice;
  [viewer.width, viewer.height] = [strip.picture.width, strip.picture.height / strip.heights.length];
  viewer.getContext("2d").drawImage(strip.picture, 0, -slider.value * viewer.height);
  byId("height").textContent = `${strip.heights[slider.value]} µm from the equator.`;
}

function rate(group) {
  // A key that comes before the picture would rate a spheroid unseen.
  if (!strip) return;
  // Another tab may have stored some since.
  ratings = { ...ratings, ...stored(), [spheroids[at].key]: { group, time: new Date().toISOString() } };
  isSaved = false;
  go(1);
  localStorage.setItem(storageKey(), JSON.stringify(ratings));
}

function save() {
  // As in our other tables, an apostrophe keeps a spreadsheet from running text as a formula.
  const cell = (value) => `"${String(value).replace(/^[=+\-@\t\r']/, "'$&").replaceAll('"', '""')}"`;
  const rows = spheroids.filter(groupOf).map((s) => [s.image, s.spheroid, groupOf(s), rater, ratings[s.key].time, s.key]);
  const lines = [["image", "spheroid", "group", "rater", "time", "key"], ...rows].map((row) => `${row.map(cell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `ratings_${rater.replace(/[^\p{L}\p{N}]+/gu, "_")}.csv` }).click();
  isSaved = true;
}

const choices = [...groups.map((group, n) => [String(n + 1), group]), ["x", reject]];
const keys = {
  ...Object.fromEntries(choices.map(([key, group]) => [key, () => rate(group)])),
  arrowup: () => scrollTo(slider.valueAsNumber + 1),
  arrowdown: () => scrollTo(slider.valueAsNumber - 1),
  arrowleft: () => go(-1),
  arrowright: () => go(1),
  s: save,
};
for (const [key, group] of choices) {
  const button = Object.assign(document.createElement("button"), { value: group, onclick: keys[key] });
  button.append(Object.assign(document.createElement("kbd"), { textContent: key.toUpperCase() }), ` ${group}`);
  byId("choices").append(button);
}
[byId("back").onclick, byId("forward").onclick, byId("save").onclick] = [keys.arrowleft, keys.arrowright, save];
slider.oninput = () => scrollTo(slider.valueAsNumber);
viewer.addEventListener("wheel", (event) => {
  event.preventDefault();
  scrollTo(slider.valueAsNumber - Math.sign(event.deltaY));
}, { passive: false });
addEventListener("keydown", (event) => {
  const action = keys[event.key.toLowerCase()];
  if (!rater || !action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) action();
});
addEventListener("beforeunload", (event) => isSaved || event.preventDefault());
byId("start").onsubmit = (event) => {
  event.preventDefault();
  rater = byId("rater").value.trim();
  if (!rater) return;
  ratings = stored();
  [byId("start").hidden, byId("rating").hidden] = [true, false];
  show(firstUnrated());
};
