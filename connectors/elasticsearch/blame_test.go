package elasticsearch

import (
	"net/http"
	"strings"
	"testing"

	"streamctl/connectors/elasticsearch/internal/standin"
	"streamctl/internal/testkit"
)

func TestWhomAStatus500Blames(t *testing.T) {
	for body, want := range map[string]suspicion{
		`{"type":"fail_processor_exception","reason":"the node is missing"}`:                                        certain,
		`{"type":"exception","reason":"x","caused_by":{"type":"fail_processor_exception"}}`:                         certain,
		`{"type":"find_match","reason":"Unable to find match for dissect pattern"}`:                                 certain,
		`{"type":"null_pointer_exception"}`:                                                                         likely,
		`{"type":"json_parse_exception","reason":"Unrecognized token 'model'"}`:                                     likely,
		`{"type":"runtime_exception","reason":"grok pattern matching was interrupted after [1000] ms"}`:             possible,
		`{"type":"node_closed_exception"}`:                                                                          blameless,
		`{"type":"i_o_exception","reason":"No space left on device"}`:                                               blameless,
		`{"type":"script_exception","caused_by":{"type":"circuit_breaking_exception"}}`:                             blameless,
		`{"type":"illegal_state_exception","reason":"Model not ready yet"}`:                                         blameless,
		`{"type":"illegal_state_exception","reason":"x","index_uuid":"u"}`:                                          blameless,
		`{"type":"illegal_state_exception","reason":"Pipeline processor configured for non-existent pipeline [p]"}`: blameless,
		`{}`: blameless,
	} {
		if got := refusalOf(http.StatusInternalServerError, []byte(`{"error":`+body+`}`)).suspicion(); got != want {
			t.Errorf("%s: suspicion %d, want %d", body, got, want)
		}
	}
}

func TestADocumentThatAlwaysFailsWith500IsRejected(t *testing.T) {
	for errorType, attempts := range map[string]int{"fail_processor_exception": 1, "class_cast_exception": 3} {
		sent := 0
		h := start(t, standin.Options{OnAction: func(a standin.Action) standin.Item {
			if !strings.Contains(a.Source, "bad") {
				return standin.Item{}
			}
			sent++
			return refuse(http.StatusInternalServerError, errorType, "no")
		}}, "")
		h.deliver(put(1, 1, "a"), put(2, 1, "bad"))
		h.wantDocuments(orders, map[string]string{"1": source("a")})
		if h.wantRejects("ingest pipeline"); sent != attempts {
			t.Errorf("%s: %d attempts", errorType, sent)
		}
	}
}

func TestAVague500CountsOnlyBehindAnIngestPipeline(t *testing.T) {
	for settings, want := range map[string]bool{`{}`: false, `{"index.default_pipeline":"p"}`: true} {
		s := openTargetOn(t, map[standin.Kind]standin.Fault{standin.Definition: {Status: http.StatusOK, Body: `{"a":{"settings":` + settings + `}}`}}).own
		a, refused := &action{address: address{"a", "1"}, verb: verbIndex}, &refusal{http.StatusInternalServerError, serverError{Type: "runtime_exception"}}
		for n := int32(1); n <= 10; n++ {
			blamed, err := s.blames(t.Context(), a, refused)
			if testkit.Must(t, err); blamed != (want && n >= attemptsAt[possible]) {
				t.Errorf("%s: blamed %t at attempt %d", settings, blamed, n)
			}
		}
	}
}
