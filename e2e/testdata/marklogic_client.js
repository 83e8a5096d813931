// Drives MarkLogic's Node client against the stand-in. The argument is a JSON object that maps
// the name of each server to its connection settings.
"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const marklogic = require("marklogic");

const servers = JSON.parse(process.argv[2]);
const ORDERS = "op.fromView('demo', 'orders', '')";
const NAMES = ["Ada", 'a,"b" <c> & é 😀', null];

function connect(t, name, overrides) {
  const db = marklogic.createDatabaseClient({ ...servers[name], ...overrides });
  db.setLogger("silent");
  t.after(() => db.release());
  return db;
}

const query = (db, text, options) => db.rows.query(text, { queryType: "dsl", ...options });
const column = (rows, name) => rows.map((row) => row[name].value);

function collect(stream) {
  return new Promise((resolve, reject) => {
    const items = [];
    stream.on("data", (item) => items.push(item)).on("error", reject).on("end", () => resolve(items));
  });
}

for (const name of Object.keys(servers)) {
  test(`login: ${name}`, async (t) => {
    const db = connect(t, name);
    for (let i = 0; i < 5; i++) {
      assert.deepEqual(column((await query(db, ORDERS)).rows, "name"), NAMES);
    }
  });
}

test("a wrong password", async (t) => {
  await assert.rejects(query(connect(t, "basic", { password: "wrong" }), ORDERS), { statusCode: 401 });
});

test("a built plan and its DSL twin", async (t) => {
  const db = connect(t, "digest");
  const op = marklogic.planBuilder;
  const twins = [
    [[3, 2], () => op.fromView("demo", "orders", "").where(op.gt(op.col("id"), 1)).orderBy(op.desc("id"))],
    [[2], () => op.fromView("demo", "orders", "").orderBy([op.asc("at"), op.desc("id")]).limit(1)],
    [[1], () => op.fromView("demo", "orders", "").where(op.and(op.isDefined(op.col("name")), op.ge(op.col("price"), op.xs.decimal("7"))))],
    [[3], () => op.fromView("demo", "orders").groupBy(null, op.max("id", op.col("id")))],
    [[2], () => op.fromView("demo", "orders").orderBy("id").offset(1).limit(1).select(op.as("id", op.viewCol("orders", "id")))],
  ];
  for (const [ids, build] of twins) {
    const built = await db.rows.query(build());
    assert.deepEqual(column(built.rows, "id"), ids);
    assert.deepEqual(await query(db, build.toString().replace("() =>", "")), built);
  }
});

test("no rows", async (t) => {
  const db = connect(t, "digest");
  for (const format of ["json", "xml", "csv"]) {
    assert.equal(await query(db, `${ORDERS}.where(op.gt(op.col('id'), 9))`, { format }), undefined);
  }
});

test("formats and column types", async (t) => {
  const db = connect(t, "digest");
  const first = `${ORDERS}.select(['id', 'name']).limit(1)`;
  const columns = [{ name: "id", type: "xs:integer" }, { name: "name", type: "xs:string" }];
  assert.deepEqual(await query(db, first, { columnTypes: "header" }), { columns, rows: [{ id: 1, name: "Ada" }] });
  assert.deepEqual(await query(db, first, { columnTypes: "header", structure: "array" }), [columns, [1, "Ada"]]);
  assert.equal(String(await query(db, first, { format: "csv" })), "id,name\r\n1,Ada");
  assert.match(String(await query(db, first, { format: "xml" })), /<t:cell name="name" type="xs:string">Ada<\/t:cell>/);
  assert.match(String(await query(db, first, { format: "xml", columnTypes: "header" })), /<t:cell name="name">Ada<\/t:cell>/);
});

// Only as a JSON sequence. Whether the client's stream of multipart rows ever ends depends on how the bytes arrive.
test("streams", async (t) => {
  const db = connect(t, "digest");
  const sequence = await collect(db.rows.queryAsStream(ORDERS, "object", { queryType: "dsl" }));
  assert.equal(sequence[0].columns.length, 4);
  assert.deepEqual(column(sequence.slice(1), "name"), NAMES);
});

test("bindings", async (t) => {
  const db = connect(t, "digest");
  const bindings = { at: { value: "2024-03-01T10:00:00+01:00", type: "dateTime" }, name: "O'Hara & é" };
  const text = `${ORDERS}.where(op.and(op.eq(op.col('at'), op.param('at')), op.lt(op.col('name'), op.param('name'))))`;
  assert.deepEqual(column((await query(db, text, { bindings })).rows, "id"), [1]);
});

test("a timestamp", async (t) => {
  const db = connect(t, "digest");
  const timestamp = db.createTimestamp();
  await query(db, ORDERS, { timestamp });
  assert.match(timestamp.value, /^\d{17}$/);
  const before = db.createTimestamp(String(BigInt(timestamp.value) - 1n));
  assert.deepEqual(column((await query(db, ORDERS, { timestamp: before })).rows, "id"), [1, 2]);
});

test("a query error", async (t) => {
  await assert.rejects(query(connect(t, "digest"), "op.fromView('demo', 'nothing')"), (error) => {
    assert.equal(error.statusCode, 500);
    assert.match(error.body.errorResponse.message, /SQL-TABLENOTFOUND/);
    return true;
  });
});

test("documents", async (t) => {
  const { documents } = connect(t, "digest");
  const uri = "/state/node.json";
  const permissions = [
    { "role-name": "rest-reader", capabilities: ["read"] },
    { "role-name": "rest-writer", capabilities: ["update"] },
  ];
  assert.equal((await documents.probe(uri).result()).exists, false);
  assert.deepEqual(await documents.read(uri).result(), []);
  await documents.write({ uri, contentType: "application/json", content: { a: "é" }, collections: ["state"], permissions }).result();
  assert.equal((await documents.probe(uri).result()).exists, true);
  assert.deepEqual((await documents.read(uri).result())[0].content, { a: "é" });
  const [metadata] = await documents.read({ uris: uri, categories: "metadata" }).result();
  assert.deepEqual([metadata.collections, metadata.permissions], [["state"], permissions]);
});
