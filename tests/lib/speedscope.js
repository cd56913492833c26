// Usage: node speedscope.js BUNDLE FILE...
// Prints what speedscope's own importer makes of each file, as a line of JSON.
const fs = require("fs");
const vm = require("vm");

// The package has no API. In the pinned build, Sf() loads the importer, which is kf.
const [bundle, ...files] = process.argv.slice(2);
const source = fs.readFileSync(bundle, "utf8").replace("(()=>{", "$&globalThis.load=()=>(Sf(),kf);");
const page = { TextDecoder, TextEncoder, console: { log() {}, warn() {} } };
try {
  vm.runInNewContext(source, page);
} catch (error) {
  if (!error.message.includes("window is not defined")) throw error;
}

function stackOf(node) {
  return node.isRoot() ? [] : [...stackOf(node.parent), node.frame.name];
}

async function main() {
  for (const file of files) {
    const bytes = new Uint8Array(fs.readFileSync(file));
    const group = await page.load().importProfilesFromArrayBuffer(file, bytes.buffer);
    const profiles = group.profiles.map((profile) => ({
      name: profile.getName(),
      total: profile.getTotalWeight(),
      samples: profile.samples.map((node, i) => [stackOf(node), profile.weights[i]]),
    }));
    console.log(JSON.stringify(profiles));
  }
}

main();
