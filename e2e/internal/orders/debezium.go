package orders

import (
	"encoding/json"
	"fmt"
)

// The schemas that Debezium's PostgreSQL connector gives to a table of Rows.
const (
	keySchema = `{"type":"struct","fields":[{"type":"int32","optional":false,"field":"id"}],"optional":false,"name":"shop.public.orders.Key"}`
	rowSchema = `{"type":"struct","fields":[{"type":"int32","optional":false,"field":"id"},{"type":"string","optional":true,"field":"stamp"},` +
		`{"type":"string","optional":true,"field":"status"},{"type":"int32","optional":true,"field":"quantity"},` +
		`{"type":"string","optional":true,"field":"customer"},{"type":"double","optional":true,"field":"total"},` +
		`{"type":"boolean","optional":true,"field":"paid"},{"type":"string","optional":true,"field":"note"}],` +
		`"optional":true,"name":"shop.public.orders.Value","field":`
	sourceSchema = `{"type":"struct","fields":[{"type":"string","optional":false,"field":"version"},{"type":"string","optional":false,"field":"connector"},` +
		`{"type":"string","optional":false,"field":"name"},{"type":"int64","optional":false,"field":"ts_ms"},` +
		`{"type":"string","optional":true,"field":"snapshot"},{"type":"string","optional":false,"field":"db"},` +
		`{"type":"string","optional":false,"field":"schema"},{"type":"string","optional":false,"field":"table"},` +
		`{"type":"int64","optional":true,"field":"txId"},{"type":"int64","optional":true,"field":"lsn"}],` +
		`"optional":false,"name":"io.debezium.connector.postgresql.Source","field":"source"}`
	valueSchema = `{"type":"struct","fields":[` + rowSchema + `"before"},` + rowSchema + `"after"},` + sourceSchema +
		`,{"type":"string","optional":false,"field":"op"},{"type":"int64","optional":true,"field":"ts_ms"}],` +
		`"optional":false,"name":"shop.public.orders.Envelope","version":2}`
)

// Table creates the table that Rows fit.
const Table = `CREATE TABLE orders (id integer PRIMARY KEY, stamp text, status text, quantity integer,
	customer text, total double precision, paid boolean, note text)`

// Debezium returns the change as the nth event of the table public.orders, with or without schemas.
func (c Change) Debezium(n int, schemas bool) (key, value []byte, err error) {
	before, after := []byte("null"), []byte("null")
	if c.Kind == Delete {
		before = fmt.Appendf(nil, `{"id":%d,"stamp":null,"status":null,"quantity":null,"customer":null,"total":null,"paid":null,"note":null}`, c.ID)
	} else if after, err = json.Marshal(c.Row()); err != nil {
		return nil, nil, err
	}
	key = fmt.Appendf(nil, `{"id":%d}`, c.ID)
	value = fmt.Appendf(nil, `{"before":%s,"after":%s,"source":{"version":"3.6.1.Final","connector":"postgresql","name":"shop","ts_ms":%d,`+
		`"snapshot":"false","db":"shop","schema":"public","table":"orders","txId":%d,"lsn":%d},"op":"%c","ts_ms":%[3]d}`,
		before, after, 1_777_887_000_000+int64(n), 1000+n, 24_000_000+200*n, "cud"[c.Kind])
	if schemas {
		const envelope = `{"schema":%s,"payload":%s}`
		key, value = fmt.Appendf(nil, envelope, keySchema, key), fmt.Appendf(nil, envelope, valueSchema, value)
	}
	return key, value, nil
}
