package orders

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// hexPrefix starts each order's ObjectId. The order's id makes up the other eight digits.
const hexPrefix = "6a0102030405060f"

// ObjectID returns the order's _id in hexadecimal.
func (c Change) ObjectID() string { return fmt.Sprintf("%s%08x", hexPrefix, c.ID) }

// IDIn returns the id of the order whose ObjectID is in text, or -1.
func IDIn(text []byte) int {
	_, rest, _ := bytes.Cut(text, []byte(hexPrefix))
	id, err := strconv.ParseInt(string(rest[:min(8, len(rest))]), 16, 32)
	if err != nil {
		return -1
	}
	return int(id)
}

// mapping is that of an index which holds orders.
const mapping = `{"properties":{
	"id":{"type":"long"},"stamp":{"type":"text"},"status":{"type":"text"},"quantity":{"type":"long"},
	"customer":{"type":"text"},"total":{"type":"float"},"paid":{"type":"boolean"},"note":{"type":"text"},
	"address":{"properties":{"street":{"type":"text"},"city":{"type":"text"},"postcode":{"type":"text"}}},
	"items":{"properties":{"sku":{"type":"text"},"title":{"type":"text"},"price":{"type":"float"}}}}}`

// ServeHTTP makes a ledger pass for an Elasticsearch with one index, which has a mapping and takes bulk requests.
func (l *Ledger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply := []byte("{}")
	switch {
	case r.URL.Path == "/":
		reply = []byte(`{"version":{"number":"8.19.0"}}`)
	case strings.HasSuffix(r.URL.Path, "/_bulk"):
		body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
		if _, err := body.ReadFrom(r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply = l.bulk(body.Bytes(), r.URL.Query().Has("filter_path"))
	case r.Method == http.MethodGet && strings.Count(r.URL.Path, "/") == 1 && !strings.HasPrefix(r.URL.Path, "/_"):
		reply = fmt.Appendf(nil, `{%q:{"settings":{"index":{"uuid":"the-only-one"}},"mappings":%s}}`, r.URL.Path[1:], mapping)
	}
	w.Header().Set("Content-Type", "application/json")
	if _, err := w.Write(reply); err != nil {
		panic(http.ErrAbortHandler) // The contender has been stopped.
	}
}

func (l *Ledger) bulk(request []byte, filtered bool) (reply []byte) {
	nextLine := func() (line []byte) {
		line, request, _ = bytes.Cut(request, []byte("\n"))
		return line
	}
	if reply = []byte(`{"errors":false,"items":[`); filtered {
		reply = []byte(`{"items":[`)
	}
	for len(request) > 0 {
		action := nextLine()
		_, digits, _ := bytes.Cut(action, []byte(`"version":`))
		version, err := strconv.ParseUint(string(digits[:max(bytes.IndexAny(digits, ",}"), 0)]), 10, 64)
		if err != nil {
			l.Fail(fmt.Errorf("the action %s has no version", action))
		}
		if bytes.HasPrefix(action, []byte(`{"delete"`)) {
			l.Delete(IDIn(action), version)
			reply = append(reply, `{"delete":{"status":200}},`...)
		} else {
			l.Put(nextLine(), version)
			reply = append(reply, `{"index":{"status":200}},`...)
		}
	}
	return append(bytes.TrimSuffix(reply, []byte(",")), "]}"...)
}
