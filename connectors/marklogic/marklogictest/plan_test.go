package marklogictest

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestPlans(t *testing.T) {
	s, _ := startOrders(t, Options{Auth: None})
	for steps, want := range map[string]string{
		" /* all */ ; // of them":                                                               "1 2 3",
		" // one\n.limit(1,)":                                                                   "1",
		".orderBy(op.desc('name'))":                                                             "2 1 3",
		".orderBy('price').offsetLimit(1, 1)":                                                   "3",
		".limit(2).where(op.gt(op.col('id'), 1))":                                               "2",
		".where(op.not(op.eq(op.col('name'), `Ada`)))":                                          "2",
		".where(op.or(op.eq(op.col('name'), 'x'), op.eq(1, 1)))":                                "1 2 3",
		".where(op.not(op.or(op.eq(op.col('name'), 'x'), false)))":                              "1 2",
		`.where(op.eq(op.col("name"), 'a,"b" \x3cc> & \u{e9} \ud83d\ude00'))`:                   "2",
		".where(op.eq(op.col('at'), xs.dateTime('2024-03-01T14:30:00+05:30')))":                 "1",
		".where(op.eq(op.col('price'), '+09.500'))":                                             "1",
		".where(op.sqlCondition(\"name is not null and name <> 'A''s' and id >= 2\"))":          "2",
		".groupBy(null, [op.count('n', 'name')])":                                               "2",
		".where(false).groupBy(null, op.count('n'))":                                            "0",
		".select(op.as('named', op.isDefined(op.col('name')))).groupBy('named', op.count('n'))": "false true",
		".select('id', 'q').where(op.eq(op.viewCol('q', 'id'), 2))":                             "2",

		";.limit(1)":                                    "!syntax error",
		".limit(1":                                      "!syntax error",
		" /* open":                                      "!syntax error",
		".select('id'.toUpperCase())":                   "!toUpperCase",
		".limit(0)":                                     "!limit must be",
		".limit('1')":                                   "!limit must be",
		".limit(1, 2)":                                  "!cannot take 2",
		".prepare(1).limit(1)":                          "!cannot follow",
		".joinInner(" + ordersDSL + ")":                 "!op.join-inner",
		".where(cts.wordQuery('x'))":                    "!cts.word-query",
		".where(op.col('id'))":                          "!must be boolean",
		".where(op.sqlCondition('id in (1)'))":          "!id in (1)",
		".orderBy('nothing')":                           "!SQL-NOCOLUMN",
		".select('name').orderBy('id')":                 "!SQL-NOCOLUMN",
		".select(['id', op.as('id', 1)]).orderBy('id')": "!SQL-AMBCOLUMN",
		".where(op.gt(op.col('id'), 'x'))":              "!XDMP-CAST",
		".where(op.gt(op.col('at'), 1))":                "!XDMP-COMPARE",
		".where(op.gt(op.col('id'), op.param('p')))":    "!no binding",
	} {
		testRequest{body: ordersDSL + steps}.send(t, s).expect(t, steps, want)
	}
	for plan, want := range map[string]string{
		"op.fromView('demo', 'nothing')":                               "!SQL-TABLENOTFOUND",
		"op.fromSPARQL('x')":                                           "!op.from-sparql",
		"op.fromLiterals([{id: 1}]).where(op.gt(op.col('id'), '0'))":   "!XDMP-COMPARE",
		"op.fromSQL('SELECT orders.id FROM demo.orders WHERE id < 3')": "1 2",
		strings.Repeat("[", 10_000):                                    "!less nesting",
	} {
		testRequest{body: plan}.send(t, s).expect(t, plan, want)
	}
}

func TestBindingsAreExactAndChecked(t *testing.T) {
	s := StartForTest(t, Options{Auth: None})
	s.CreateView("demo", "orders", Column{"n", "decimal"}).Insert(
		Row{"1234567890.123456788"}, Row{"1234567890.123456789"}, Row{"18446744073709551615"})
	for binding, want := range map[string]string{
		"bind:p:decimal=1234567890.123456788":      "1234567890.123456789 18446744073709551615",
		"bind:p:unsignedLong=18446744073709551614": "18446744073709551615",
		"bind:p=1234567890.123456789":              "18446744073709551615",
		"bind:p:double=1.2345678901234567E9":       "18446744073709551615",
		"bind:p:decimal=1.2345678901234567E9":      "!XDMP-CAST",
		"bind:p:integer=18446744073709551614":      "!XDMP-CAST",
		"bind:p:dateTime=2024-02-30T00:00:00":      "!XDMP-CAST",
		"bind:p:xs:long=1":                         "!REST-INVALIDPARAM",
		"bind:p:long=1&bind:p=1":                   "!bound twice",
	} {
		testRequest{target: "/v1/rows?" + binding, body: ordersDSL + ".where(op.gt(op.col('n'), op.param('p')))"}.send(t, s).expect(t, binding, want)
	}
}

func TestTiesAreShuffled(t *testing.T) {
	row := func(i int) Row { return Row{strconv.Itoa(i / 3), strconv.Itoa(i)} }
	for name, fill := range map[string]func(*View){
		"stored":    func(v *View) { v.Insert(row(5), row(4), row(3), row(2), row(1), row(0)) },
		"generated": func(v *View) { v.Generate(6, row) },
	} {
		s := StartForTest(t, Options{Auth: None})
		fill(s.CreateView("demo", "orders", Column{"group", "int"}, Column{"id", "int"}))
		firsts := map[string]bool{}
		for range 30 {
			firsts[testRequest{body: ordersDSL + ".orderBy('group').limit(1).select('id')"}.send(t, s).outcome()] = true
		}
		if len(firsts) != 3 || !firsts["0"] || !firsts["1"] || !firsts["2"] {
			t.Errorf("%s: the first rows were %v, want each of the lowest group", name, firsts)
		}
		testRequest{body: ordersDSL + ".orderBy(['group', op.desc('id')]).select('id')"}.send(t, s).expect(t, name, "2 1 0 5 4 3")
		testRequest{body: ordersDSL + ".orderBy(op.desc('id')).orderBy('group').select('group')"}.send(t, s).expect(t, name, "0 0 0 1 1 1")
	}
}

func TestTimestamps(t *testing.T) {
	for staleIsEmpty, whenStale := range map[bool]string{false: "!XDMP-OLDSTAMP", true: ""} {
		s, orders := startOrders(t, Options{Auth: None, StaleTimestampIsEmpty: staleIsEmpty})
		latest := testRequest{body: ordersDSL}
		earlier := testRequest{body: ordersDSL, target: "/v1/rows?timestamp=" + latest.send(t, s).header.Get("ML-Effective-Timestamp")}
		orders.Insert(Row{"4", Null, Null, Null})
		earlier.send(t, s).expect(t, "before the merge", "1 2 3")
		s.Merge()
		earlier.send(t, s).expect(t, "after the merge", whenStale)
		latest.send(t, s).expect(t, "latest", "1 2 3 4")
	}
}

func TestVariants(t *testing.T) {
	const header = `{"columns":[{"name":"big","type":"xs:integer"},{"name":"none","type":"`
	for _, c := range []struct {
		opts Options
		want string
	}{
		{Options{}, header + "xs:string\"}],\n\"rows\":[\n{\"big\":9007199254740993,\"none\":null}\n]}"},
		{
			Options{QuoteBigNumbers: true, OmitNullCells: true, HeaderTypesFromFirstRow: true},
			header + "null\"}],\n\"rows\":[\n{\"big\":\"9007199254740993\"}\n]}",
		},
	} {
		c.opts.Auth = None
		s := StartForTest(t, c.opts)
		s.CreateView("demo", "orders", Column{"big", "long"}, Column{"none", "string"}).Insert(Row{"9007199254740993", Null})
		got := testRequest{target: "/v1/rows?column-types=header", body: ordersDSL, header: map[string]string{"Accept": jsonType}}.send(t, s)
		if got.body != c.want {
			t.Errorf("%+v: got %s, want %s", c.opts, got.body, c.want)
		}
	}
	for as400, want := range map[bool]string{
		false: `{"errorResponse":{"statusCode":500,"status":"Internal Server Error","messageCode":"INTERNAL ERROR","message":"SQL-TABLENOTFOUND: `,
		true:  `{"errorResponse":{"statusCode":400,"status":"Bad Request","messageCode":"SQL-TABLENOTFOUND","message":"SQL-TABLENOTFOUND: `,
	} {
		s := StartForTest(t, Options{Auth: None, QueryErrorsAs400: as400})
		testRequest{body: ordersDSL, header: map[string]string{"X-Error-Accept": jsonType}}.send(t, s).expect(t, "query error", "!"+want)
	}
}

// FuzzPlan holds that no text panics the parsers or the evaluator, and that each refusal has a code.
func FuzzPlan(f *testing.F) {
	for _, v := range readVectors[connectorQueries](f, "connector-queries.json").Rewrites {
		f.Add(v.RowsQuery)
	}
	f.Add("op.fromLiterals([{a: 1, 'b': `\\u{1F600}`}, {a: -.5e1}]).groupBy('a', [op.max('m', 'b'), op.count('n')]); // x")
	f.Add(`op.fromSQL("select id from demo.orders where name is null and id > 1").offsetLimit(0, xs.int('2'))`)
	s, _ := startOrders(f, Options{})
	q := query{random: rand.New(rand.NewPCG(0, 0)), readView: func(name viewName) (relation, error) {
		return s.readView(s.databases[defaultDatabase], name, firstTimestamp+1)
	}}
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func(string) ([]node, error){parseDSL, parseSerialized} {
			if err := evaluateAsJSON(t, q, parse, text); err != nil && asFailure(err).code == "XDMP-INTERNAL" {
				t.Errorf("%q: %v", text, err)
			}
		}
	})
}

func evaluateAsJSON(t *testing.T, q query, parse func(string) ([]node, error), text string) error {
	steps, err := parse(text)
	if err != nil {
		return err
	}
	result, err := q.run(steps)
	if err != nil {
		return err
	}
	for row, err := range result.rows {
		if err != nil {
			return err
		}
		l := style{mediaType: jsonType}.layout(result.columns, row)
		if body := append(l.appendRow([]byte(l.head), row), l.foot...); !json.Valid(body) {
			t.Errorf("%q gave %s", text, body)
		}
	}
	return nil
}

// FuzzDSLString holds that the DSL reads a JSON string as JSON does.
func FuzzDSLString(f *testing.F) {
	f.Add("O'Hara \\ \"(x)\" \n\u2028\x00 😀 ${y} // z")
	f.Fuzz(func(t *testing.T, text string) {
		quoted, err := json.Marshal(text)
		if err != nil || !utf8.ValidString(text) {
			t.Skip()
		}
		steps, err := parseDSL("op.col(" + string(quoted) + ")")
		if err != nil || steps[0].arg(0).literal.text != text {
			t.Errorf("%s was read as %+v, %v", quoted, steps, err)
		}
	})
}

func TestRefusedRequests(t *testing.T) {
	s, _ := startOrders(t, Options{Auth: None})
	for want, request := range map[string]testRequest{
		"REST-UNSUPPORTEDPARAM":  {target: "/v1/rows?pageLength=1"},
		"column-types is":        {target: "/v1/rows?column-types=none"},
		"need multipart":         {target: "/v1/rows?node-columns=inline"},
		"XDMP-NOSUCHDB":          {target: "/v1/rows?database=other"},
		"XDMP-NOTFOUND":          {target: "/v1/search"},
		"REST-UNSUPPORTEDMETHOD": {method: http.MethodPut},
		"REST-UNACCEPTABLETYPE":  {header: map[string]string{"Accept": "text/html"}},
		"REST-INVALIDMIMETYPE":   {header: map[string]string{"Content-Type": "text/plain"}},
		"XDMP-JSONDOC":           serialized(""),
	} {
		request.body = ordersDSL
		request.send(t, s).expect(t, want, "!"+want)
	}
}
