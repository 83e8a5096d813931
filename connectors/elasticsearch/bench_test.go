package elasticsearch

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
)

// BenchmarkWrite measures the sink's own cost per record, against a server that only acknowledges.
func BenchmarkWrite(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := bytes.NewBuffer(make([]byte, 0, r.ContentLength+bytes.MinRead))
		if _, err := body.ReadFrom(r.Body); err != nil {
			b.Error(err)
		}
		reply := "{}"
		if actions := bytes.Count(body.Bytes(), []byte("\n")) / 2; actions > 0 {
			reply = `{"items":[` + strings.Repeat(`,{"index":{"status":201}}`, actions)[1:] + `]}`
		}
		if _, err := io.WriteString(w, reply); err != nil {
			b.Error(err)
		}
	}))
	defer server.Close()
	w, err := configtest.Node(b, Sink, "urls: "+server.URL).Open(b.Context(), enginetest.Task(b), engine.Restored{})
	if err != nil {
		b.Fatal(err)
	}
	const batchSize, batches = 500, 40
	records := make([]engine.Record, batchSize*batches)
	for i := range records {
		id := fmt.Sprintf(`"_id":{"$oid":"%024x"}`, i)
		records[i] = put(i, 1, "")
		records[i].Key = parse(b, `{`+id+`}`)
		records[i].Value = parse(b, `{`+id+`,"customer":"Ada Lovelace","total":19.99,"placed":{"$date":"2024-03-13T15:04:05Z"},"lines":[{"sku":"A-1","count":2}]}`)
	}
	var rejects engine.Rejects
	b.ReportAllocs()
	b.ResetTimer()
	for done := 0; done < b.N && err == nil; done += batchSize {
		err = w.Write(b.Context(), records[done%len(records):][:min(batchSize, b.N-done)], &rejects)
	}
	if err == nil {
		_, err = w.Prepare(b.Context(), engine.Barrier{}, &rejects)
	}
	if closeErr := w.Close(); err != nil || closeErr != nil || len(rejects.Rejected) > 0 {
		b.Fatal(err, closeErr, len(rejects.Rejected))
	}
}
