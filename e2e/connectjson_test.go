//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"streamctl/e2e/internal/servers"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/formats/connectjson"
	"streamctl/formats/connectjson/connecttest"
)

// connectCall is one request to the oracle, which testdata/ConnectOracle.java describes.
type connectCall struct {
	readNulls, writeNulls connectjson.Nulls
	decimals              connectjson.Decimals
	message               string
	// check gets what JsonConverter wrote, or "error: " and its complaint.
	check func(answer string) error
}

func TestConnectJSONAgreesWithJsonConverter(t *testing.T) {
	t.Parallel()
	java, err := servers.Java(t.Context(), "org.apache.kafka:connect-json:"+servers.KafkaVersion)
	requireStarted(t, err)

	calls := connectDifferences()
	for seed := range 1500 {
		calls = append(calls, connectGenerated(t, seed)...)
	}
	var requests, log bytes.Buffer
	for _, c := range calls {
		fmt.Fprintf(&requests, "%t %t %s %s\n", c.readNulls == connectjson.NullsDefault, c.writeNulls == connectjson.NullsDefault, c.decimals, c.message)
	}
	oracle := java.Command(t.Context(), "testdata/ConnectOracle.java")
	oracle.Stdin, oracle.Stderr = &requests, &log
	output, err := oracle.Output()
	answers := strings.Split(strings.TrimSuffix(string(output), "\n"), "\n")
	if err != nil || len(answers) != len(calls) {
		t.Fatalf("%d answers to %d requests: %v\n%s", len(answers), len(calls), err, &log)
	}
	failures := 0
	for i, c := range calls {
		if err := c.check(answers[i]); err != nil {
			t.Errorf("reading with %s, writing with %s:\n  sent %s\n   got %s\n%v", c.readNulls, c.writeNulls, c.message, answers[i], err)
			if failures++; failures == 5 {
				t.FailNow()
			}
		}
	}
	t.Logf("%d messages agree", len(calls))
}

// connectGenerated has JsonConverter read what we wrote and write it again, with
// each null policy in each direction, and expects of it what we make of the same steps.
func connectGenerated(t *testing.T, seed int) (calls []connectCall) {
	d := connecttest.Datum().Example(seed)
	decimals := []connectjson.Decimals{connectjson.DecimalsBase64, connectjson.DecimalsNumeric}
	// The generator leaves nulls in required fields that have a default, which only a lenient schema lets us write.
	writer := connectjson.Writer{Nulls: connectjson.NullsKeep, Decimals: decimals[seed%2]}
	head, err := writer.AppendSchema([]byte(`{"schema":`), d.Schema)
	must(t, err)
	text, err := writer.AppendPayload(append(head, `,"payload":`...), d.Value, connectLenient(d.Schema))
	must(t, err)

	policies := []connectjson.Nulls{connectjson.NullsDefault, connectjson.NullsKeep}
	for _, readNulls := range policies {
		for _, writeNulls := range policies {
			c := connectCall{readNulls: readNulls, writeNulls: writeNulls, decimals: decimals[seed/2%2], message: string(text) + "}"}
			want, wantErr := connectRewrite(c.message, readNulls, &connectjson.Writer{Nulls: writeNulls, Decimals: c.decimals})
			c.check = func(answer string) error {
				if refused := strings.HasPrefix(answer, "error: "); refused != (wantErr != nil) {
					return fmt.Errorf("our own result is %s, %w", want, wantErr)
				} else if refused {
					return nil
				}
				got, err := connectRewrite(answer, connectjson.NullsKeep, &connectjson.Writer{Nulls: connectjson.NullsKeep, Decimals: c.decimals})
				if err != nil {
					return err
				}
				if connectSorted(valuetest.JSON(got)) != connectSorted(valuetest.JSON(want)) {
					return fmt.Errorf("  read %s\n  want %s", got, want)
				}
				return nil
			}
			calls = append(calls, c)
		}
	}
	return calls
}

func connectRewrite(message string, nulls connectjson.Nulls, writer *connectjson.Writer) (string, error) {
	reader := connectjson.Reader{Nulls: nulls}
	v, s, err := reader.Split(message)
	if err == nil {
		v, err = reader.Typed(v, s)
	}
	if err != nil {
		return "", err
	}
	text, err := writer.AppendEnvelope(nil, v, s)
	return string(text), err
}

// connectLenient returns s with every part optional.
func connectLenient(s *schema.Schema) *schema.Schema {
	if s == nil {
		return nil
	}
	lenient := *s
	lenient.Optional, lenient.Fields = true, nil
	lenient.Items, lenient.Keys, lenient.Values = connectLenient(s.Items), connectLenient(s.Keys), connectLenient(s.Values)
	for _, field := range s.Fields {
		lenient.Fields = append(lenient.Fields, schema.Field{Name: field.Name, Schema: connectLenient(field.Schema)})
	}
	return &lenient
}

// connectSorted returns text that ignores the order of an object's members, since JsonConverter shuffles maps.
func connectSorted(v value.Value) string {
	var members []string
	for name, member := range v.Fields() {
		members = append(members, fmt.Sprintf("%q:%s", name, connectSorted(member)))
	}
	if members == nil {
		return valuetest.Text(v)
	}
	slices.Sort(members)
	return "(" + strings.Join(members, ",") + ")"
}

// connectDifferences holds JsonConverter to the differences that the reference page states.
func connectDifferences() (calls []connectCall) {
	const decimal = `{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}`
	for _, c := range []struct{ schema, payload, theirs, ours string }{
		{`{"type":"int8"}`, `300`, `44`, ""},
		{`{"type":"int32"}`, `"5"`, `0`, ""},
		{`{"type":"int32"}`, `1.9`, `1`, ""},
		{`{"type":"boolean"}`, `"true"`, `false`, ""},
		{`{"type":"struct","fields":[]}`, `{"a":1}`, `{}`, ""},
		{`{"type":"double"}`, `"NaN"`, `0.0`, `"NaN"`},
		{`{"type":"double"}`, `-0.0`, `0.0`, `-0.0`},
		{decimal, `1.5`, "", `"AJY="`},
		{`{"type":"struct","fields":[],"default":{}}`, `{}`, "", `{}`},
	} {
		call := connectCall{
			readNulls: connectjson.NullsDefault, writeNulls: connectjson.NullsDefault, decimals: connectjson.DecimalsBase64,
			message: `{"schema":` + c.schema + `,"payload":` + c.payload + `}`,
		}
		call.check = func(answer string) error {
			ours, err := connectRewrite(call.message, call.readNulls, &connectjson.Writer{Nulls: call.writeNulls})
			if err != nil {
				ours = "error: " + err.Error()
			}
			if !connectHasPayload(answer, c.theirs) || !connectHasPayload(ours, c.ours) {
				return fmt.Errorf("we give %s; want %s of it and %s of us", ours, cmp.Or(c.theirs, "an error"), cmp.Or(c.ours, "an error"))
			}
			return nil
		}
		calls = append(calls, call)
	}
	return calls
}

// connectHasPayload takes the empty payload for an error.
func connectHasPayload(answer, payload string) bool {
	if payload == "" {
		return strings.HasPrefix(answer, "error: ")
	}
	return strings.HasSuffix(answer, `,"payload":`+payload+"}")
}
