package elasticsearch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"streamctl/engine"
	"streamctl/internal/mirror"
	"streamctl/internal/retry"
)

// routingMark joins an id and a routing in a key. It occurs in no UTF-8 text.
const routingMark = "\xff"

const errDataStream = mirror.Unfit("a data stream holds events, not the source's documents")

var _ mirror.Sink = (*config)(nil)

// target reads back and mends the sink's indices. It borrows a writer for its names, ids and connections.
type target struct {
	*writer
	backoff *retry.Backoff
}

// OpenTarget implements mirror.Sink.
func (c *config) OpenTarget(ctx context.Context, task engine.Task) (mirror.Target, error) {
	if c.DataStream {
		return nil, errDataStream
	}
	return c.openTarget(ctx, task, nil)
}

func (c *config) openTarget(ctx context.Context, task engine.Task, state []byte) (*target, error) {
	catalog, err := newCatalog(c, task.Log, state)
	if err != nil {
		return nil, err
	}
	cl, err := newCluster(c)
	if err != nil {
		return nil, err
	}
	if err := cl.reach(ctx, task.Log); err != nil {
		cl.close()
		return nil, err
	}
	own := &sender{client: cl.client(0), documents: newDocumentEncoder()}
	return &target{&writer{config: c, task: task, cluster: cl, catalog: catalog, own: own}, retry.New(task.Log, "asking the search server")}, nil
}

func (t *target) Close()         { t.cluster.close() }
func (t *target) Server() string { return t.cluster.servers[0].name }

// ask sends a request until it gets past any passing fault. A body can be read only once, so each attempt makes its own.
func ask[Reply any](ctx context.Context, t *target, request func() esapi.Request) (reply Reply, err error) {
	err = t.backoff.Persist(ctx, func() error {
		reply, err = call[Reply](ctx, t.own.client, request())
		return err
	})
	return reply, err
}

// namesFor returns the indices that tables go to, and a fixed one in any case.
func (t *target) namesFor(tables []engine.Table) (names []string) {
	if t.config.Index.IsSet() && t.config.Index.IsFixed() {
		tables = []engine.Table{{}}
	}
	for _, table := range tables {
		// A table with no usable name shows by its rejected records.
		if name, err := t.catalog.indexFor(&engine.Record{Table: table}); err == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (t *target) Places(ctx context.Context, tables []engine.Table) (places []string, err error) {
	for _, name := range t.namesFor(tables) {
		switch err := t.refresh(ctx, name); {
		case err == nil:
			places = append(places, name)
		case refusalIn(err).detail.Type != indexNotFound:
			return nil, err
		}
	}
	return places, nil
}

// refresh lets searches see every write so far.
func (t *target) refresh(ctx context.Context, index string) error {
	return t.backoff.Persist(ctx, func() error {
		report, err := call[shardReport](ctx, t.own.client, esapi.IndicesRefreshRequest{Index: []string{url.PathEscape(index)}})
		return cmp.Or(err, t.own.client.blame(report.incomplete()))
	})
}

// storedDocument is a hit of a search, or an item of a multi-get.
type storedDocument struct {
	ID      string          `json:"_id"`
	Routing string          `json:"_routing"`
	Version uint64          `json:"_version"`
	SeqNo   int64           `json:"_seq_no"`
	Source  json.RawMessage `json:"_source"`
	Error   *serverError    `json:"error"`
}

// stamp holds the sequence number too, because a write can keep the version.
func (d *storedDocument) stamp() mirror.Stamp {
	if d.Version == 0 {
		return ""
	}
	return mirror.Stamp(fmt.Sprintf("%d %d", d.Version, d.SeqNo))
}

func (t *target) Scan(ctx context.Context, index string, visit func([]mirror.Held) error) error {
	var scrollID string
	defer func() { t.clearScroll(ctx, scrollID) }()
	var request esapi.Request = esapi.SearchRequest{
		Index:                     []string{url.PathEscape(index)},
		Body:                      strings.NewReader(`{"_source":false,"version":true,"seq_no_primary_term":true,"sort":["_doc"]}`),
		Size:                      new(scrollPage),
		Scroll:                    scrollKeepAlive,
		AllowPartialSearchResults: new(false),
	}
	for {
		found, err := call[struct {
			shardReport
			ScrollID string `json:"_scroll_id"`
			Hits     struct {
				Hits []storedDocument `json:"hits"`
			} `json:"hits"`
		}](ctx, t.own.client, request)
		scrollID = cmp.Or(found.ScrollID, scrollID)
		if err := cmp.Or(err, t.own.client.blame(found.incomplete())); err != nil || len(found.Hits.Hits) == 0 {
			return err
		}
		rows := make([]mirror.Held, len(found.Hits.Hits))
		for i, hit := range found.Hits.Hits {
			rows[i] = mirror.Held{Address: mirror.Address{Place: index, Key: hit.ID}, Stamp: hit.stamp()}
			if hit.Routing != "" {
				rows[i].Key += routingMark + hit.Routing
			}
		}
		if err := visit(rows); err != nil {
			return err
		}
		request = esapi.ScrollRequest{Body: scrollBody(scrollID), Scroll: scrollKeepAlive}
	}
}

// get reads documents in real time, without waiting for a refresh.
func (t *target) get(ctx context.Context, addresses []mirror.Address, withSource bool) (docs []storedDocument, err error) {
	if len(addresses) == 0 {
		return nil, nil
	}
	type item struct {
		Index   string `json:"_index"`
		ID      string `json:"_id"`
		Routing string `json:"routing,omitempty"`
		Source  bool   `json:"_source"`
	}
	items := make([]item, len(addresses))
	for i, a := range addresses {
		id, routing, _ := strings.Cut(a.Key, routingMark)
		items[i] = item{a.Place, id, routing, withSource}
	}
	body, err := json.Marshal(map[string][]item{"docs": items})
	if err != nil {
		return nil, err
	}
	err = t.backoff.Persist(ctx, func() error {
		reply, err := call[struct {
			Docs []storedDocument `json:"docs"`
		}](ctx, t.own.client, esapi.MgetRequest{Body: bytes.NewReader(body)})
		docs = reply.Docs
		return cmp.Or(err, t.own.client.blame(checkGot(addresses, docs)))
	})
	return docs, err
}

// checkGot keeps a document that could not be read from passing for a missing one.
func checkGot(addresses []mirror.Address, docs []storedDocument) error {
	if len(docs) != len(addresses) {
		return engine.Passing(fmt.Errorf("the reply has %d items for %d documents", len(docs), len(addresses)))
	}
	for i, doc := range docs {
		if doc.Error == nil || doc.Error.Type == indexNotFound {
			continue
		}
		err := fmt.Errorf("reading document %q of index %q: %s", addresses[i].Key, addresses[i].Place, doc.Error)
		if doc.Error.Type == "no_shard_available_action_exception" || strings.HasSuffix(doc.Error.Type, "rejected_execution_exception") {
			return engine.Passing(err)
		}
		return err
	}
	return nil
}

func (t *target) Stamps(ctx context.Context, addresses []mirror.Address) ([]mirror.Stamp, error) {
	docs, err := t.get(ctx, addresses, false)
	stamps := make([]mirror.Stamp, len(docs))
	for i := range docs {
		stamps[i] = docs[i].stamp()
	}
	return stamps, err
}

func (t *target) addressOf(r *engine.Record) (a mirror.Address, err error) {
	if a.Place, err = t.catalog.indexFor(r); err != nil {
		return a, err
	}
	a.Key, _, err = t.config.IDFormat.id(r.Key)
	return a, err
}

func (t *target) Compare(ctx context.Context, records []engine.Record) ([]mirror.Comparison, error) {
	comparisons := make([]mirror.Comparison, len(records))
	var addresses []mirror.Address
	var asked []int
	for i := range records {
		if !hasKey(records[i].Key) {
			return nil, mirror.Unfit("its records have no key, so their documents get generated ids")
		}
		if a, err := t.addressOf(&records[i]); err != nil {
			comparisons[i].Refusal = err
		} else {
			addresses, asked = append(addresses, a), append(asked, i)
		}
	}
	docs, err := t.get(ctx, addresses, true)
	if err != nil {
		return nil, err
	}
	var wanted []byte
	for n, i := range asked {
		c := &comparisons[i]
		c.Held = mirror.Held{Address: addresses[n], Stamp: docs[n].stamp()}
		if c.Stamp != "" && docs[n].Source == nil {
			return nil, mirror.Unfit(fmt.Sprintf("index %q keeps no _source", c.Place))
		}
		if _, c.Refusal = t.verbFor(&records[i]); c.Refusal == nil {
			wanted, _, c.Refusal = t.own.documents.append(wanted[:0], &records[i])
		}
		c.Same = c.Refusal == nil && c.Stamp != "" && sameJSON(wanted, docs[n].Source)
	}
	return comparisons, nil
}

// sameJSON disregards spacing, escapes and the order of fields. Numbers count as they are written.
func sameJSON(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	decode := func(text []byte) (tree any, err error) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		err = decoder.Decode(&tree)
		return tree, err
	}
	treeA, errA := decode(a)
	treeB, errB := decode(b)
	return errors.Join(errA, errB) == nil && reflect.DeepEqual(treeA, treeB)
}
