package marklogic

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	fake "streamctl/connectors/marklogic/marklogictest"
	"streamctl/engine/enginetest"
)

const (
	stateURI   = "/state/my orders.json"
	withState  = "constraint: {column: at, state_uri: " + stateURI + "}"
	lastValue  = "marklogicKafkaConstraintLastValue"
	columnName = "marklogicKafkaConstraintColumnName"
)

func (s *shop) putConnectorState(column, last string) {
	s.PutDocument(stateURI, fake.Document{Content: fmt.Sprintf(`{%q:%q,%q:%q}`, columnName, column, lastValue, last)})
}

// state returns the members of the state document.
func (s *shop) state() (members map[string]any) {
	if document, exists := s.Document(stateURI); exists {
		must(s.t, json.Unmarshal([]byte(document.Content), &members))
	}
	return members
}

func (s *shop) awaitLastValue(want string) {
	s.t.Helper()
	eventually(s.t, "the last value "+want, func() bool { return s.state()[lastValue] == want })
}

func TestTheStateDocumentFollowsCheckpoints(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add("1", "2", "2")
	source := s.source(`constraint: {column: at, state_uri: %s, collections: "a, b c", permissions: "rest-reader,read,rest-writer,UPDATE"}`, stateURI)
	r := follow(t, source, nil)
	r.checkpoint()
	r.await(3)
	r.idle()
	if s.state() != nil {
		t.Fatal("the document was written before a checkpoint had any row")
	}
	r.checkpoint()
	s.awaitLastValue("2")
	r.idle()
	r.checkpoint()
	s.add("2", "3")
	r.await(5)
	r.close()

	document, _ := s.Document(stateURI)
	if !reflect.DeepEqual(document.Collections, []string{"a", "b c"}) ||
		!reflect.DeepEqual(document.Permissions, map[string][]string{"rest-reader": {"read"}, "rest-writer": {"update"}}) {
		t.Errorf("the document is %+v", document)
	}
	state := s.state()
	_, err := time.Parse("2006-01-02T15:04:05", fmt.Sprint(state["marklogicKafkaConstraintLastUpdated"]))
	if err != nil || state[columnName] != "at" || state["marklogicKafkaConstraintRowCount"] != "3" {
		t.Errorf("the document holds %v", state)
	}
	if writes := len(s.answered(fake.DocumentWrite)); writes != 1 {
		t.Errorf("one change took %d writes", writes)
	}
	wantKeys(t, once(t, source, nil).records, "4", "5")
}

func TestTheLastValueIsOneWhoseRowsWereAllEmitted(t *testing.T) {
	for emitted, want := range map[int]string{1: "", 3: "1"} {
		s := newShop(t, "int", fake.Options{})
		s.add("1", "1", "2", "2")
		s.Inject(fake.Rows, fake.Fault{}, fake.Fault{Kind: fake.Stall, AfterRows: emitted}) // The first is for the probe.
		r := follow(t, s.source(withState), nil)
		r.await(emitted)
		r.checkpoint()
		r.close()
		s.awaitLastValue(want)
		wantKeys(t, append(r.records, once(t, s.source(withState), nil).records...), numbers(1, 4)...)
	}
}

func TestTheCheckpointOutranksTheDocument(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add("1")
	from := once(t, s.source(withState), nil).snapshot()
	s.add("2", "3")
	s.putConnectorState("at", "3")
	wantKeys(t, once(t, s.source(withState), from).records, "2", "3")
}

func TestTakingOverFromTheConnector(t *testing.T) {
	for _, c := range []struct{ typ, last, rows string }{
		{"int", "5", "4 5 5 6"},
		{"decimal", "1.23456785E7", "1 12345678.5 12345678.50 12345678.6"},
		{"string", `O'Hara("2")`, `A O'Hara("2") O'Hara("2") O'Hara2`},
		{"string", "null", "a null null z"},
		{"dateTime", "2024-03-01T09:00:00+01:00", "2024-03-01T07:00:00Z 2024-03-01T08:00:00Z 2024-03-01T08:00:00Z 2024-03-01T08:30:00Z"},
	} {
		t.Run(c.last, func(t *testing.T) {
			s := newShop(t, c.typ, fake.Options{})
			s.putConnectorState("at", c.last)
			early := once(t, s.source(withState), nil).snapshot() // No row tells the type yet.
			s.add(strings.Fields(c.rows)...)
			wantKeys(t, once(t, s.source(withState), nil).records, "4")
			wantKeys(t, once(t, s.source(withState), early).records, "4")
			wantKeys(t, once(t, s.source("row_limit: 1, constraint: {column: at, state_uri: %s, takeover: inclusive}", stateURI), nil).records, "2", "3", "4")
		})
	}
}

func TestStoredDocumentOfVersion1AndAnEditOfIt(t *testing.T) {
	stored, err := os.ReadFile("testdata/state-v1.json")
	must(t, err)
	s := newShop(t, "int", fake.Options{})
	s.add("1", "2", "2", "2", "3")
	s.PutDocument(stateURI, fake.Document{Content: string(stored)})
	wantKeys(t, once(t, s.source(withState), nil).records, "4", "5")
	s.PutDocument(stateURI, fake.Document{Content: strings.Replace(string(stored), `LastValue":"2"`, `LastValue":"1"`, 1)})
	wantKeys(t, once(t, s.source(withState), nil).records, "2", "3", "4", "5")
}

func TestDocumentsThatCannotStartAJob(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add("1")
	for _, c := range [][3]string{
		{"id", "1", `is for column "id"`},
		{"at", " ", "has no " + lastValue},
		{"at", "null", `"null" is not a value of type xs:int`},
	} {
		s.putConnectorState(c[0], c[1])
		wantFailure(t, s.source(withState), nil, c[2])
	}
	for _, content := range []string{`{"order": 1}`, `[1]`, fmt.Sprintf(`{%q:"at",%q:5}`, columnName, lastValue)} {
		s.PutDocument(stateURI, fake.Document{Content: content})
		wantFailure(t, s.source(withState), nil, "is not a state document")
	}
	s.URL += "/wrong"
	if _, err := open(t, s.source(withState), nil, true); err == nil {
		t.Error("a wrong base path was taken for a missing document")
	}
}

func TestFailedWritesAreRetriedAndStopNothing(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add("1")
	s.Inject(fake.DocumentWrite, fake.Fault{Kind: fake.Refuse, Status: 403, Code: "SEC-PRIV", Message: "no privilege"}, fake.Fault{Kind: fake.LoseReply})
	r := follow(t, s.source(withState), nil)
	r.idle()
	r.checkpoint()
	s.awaitLastValue("1")
	r.wantLog(`WARN msg="writing the state document failed`, "SEC-PRIV")
	s.add("2")
	r.idle()
	wantKeys(t, r.records, "1", "2")
}

func TestAnotherWriterIsNoticed(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	r := follow(t, s.source(withState), nil)
	advance := func(to string) {
		s.add(to)
		r.idle()
		r.checkpoint()
	}
	advance("1")
	s.awaitLastValue("1")
	s.putConnectorState("at", "9")
	advance("2")
	s.awaitLastValue("2")
	r.wantLog(`WARN msg="something else writes the state document`)

	s.putConnectorState("id", "9")
	advance("3")
	r.close()
	r.wantLog(`WARN msg="the state document is behind`)
	if s.state()[columnName] != "id" {
		t.Error("the document of another column was overwritten")
	}
}

func TestAnotherJobsDocumentStartsNoJob(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add("1")
	start := func(audience string, acceptsGap bool) (*run, error) {
		task := enginetest.Task(t)
		task.Audience, task.AcceptsGap = audience, acceptsGap
		reader, err := enginetest.OpenReader(t, s.source(withState), task, nil)
		if err == nil {
			t.Cleanup(func() { must(t, reader.Close()) })
		}
		return &run{t: t, reader: reader, log: new(transcript)}, err
	}
	first, err := start("search", false)
	must(t, err)
	first.await(1)
	first.checkpoint()
	eventually(t, "the document", func() bool { return s.state() != nil })
	_, err = start("warehouse", false)
	wantError(t, err, "other operators or sinks", "--accept-gap")
	for audience, acceptsGap := range map[string]bool{"search": false, "": false, "warehouse": true} {
		_, err := start(audience, acceptsGap)
		must(t, err)
	}
}
