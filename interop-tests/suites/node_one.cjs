// node node_one.cjs FILE        prints the full name of each node:test test in FILE
// node node_one.cjs FILE NAME   runs the one with that full name
//
// Node 20's own filter matches a test's last name only, and those repeat from group to group.
const path = require("node:path");
// Patched in place, since the test file is about to require the same object.
const nodeTest = /** @type {Record<string, (name: string, ...rest: unknown[]) => void>} */ (
  /** @type {unknown} */ (require("node:test"))
);

const [file, wanted] = process.argv.slice(2);
const { describe, it } = nodeTest;
const groups = [file];

nodeTest.describe = (name, body) => {
  const enter = () => {
    groups.push(name);
    /** @type {() => void} */ (body)();
    groups.pop();
  };
  if (!wanted) enter();
  else if (wanted.startsWith([...groups, name, ""].join(" > "))) describe(name, enter);
};

nodeTest.it = (name, ...rest) => {
  const fullName = [...groups, name].join(" > ");
  if (!wanted) console.log(fullName);
  else if (fullName === wanted) it(name, ...rest);
};

if (!wanted) for (const hook of ["before", "after", "beforeEach", "afterEach"]) nodeTest[hook] = () => {};

require(path.resolve(file));
