package elasticsearch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"streamctl/engine"
)

const (
	scrollPage      = 1000
	scrollKeepAlive = 5 * time.Minute
)

// truncate follows on_truncate.
func (w *writer) truncate(ctx context.Context, r *engine.Record, rejects *engine.Rejects) error {
	if w.config.OnTruncate == truncateIgnore {
		w.task.Monitor.Count("ignored_truncates", 1)
		w.task.Log.Warn("a table was truncated or dropped; its documents stay because of on_truncate: ignore", "table", tableOf(r))
		return w.vacate(ctx, r)
	}
	index, reason := w.indexToEmpty(r)
	if reason != nil {
		rejects.Reject(r, reason)
		return w.vacate(ctx, r)
	}
	if err := w.drain(ctx); err != nil {
		return err
	}
	backoff := engine.NewBackoff(w.task.Log, "emptying index "+index)
	// A scroll that lost a reply has skipped a page, so each attempt starts over.
	for {
		err := w.empty(ctx, index, r.Version)
		if err == nil {
			backoff.Succeeded()
			w.task.Log.Info("a table was truncated or dropped, and its documents deleted", "table", tableOf(r), "index", index)
			return w.vacate(ctx, r)
		}
		if !engine.IsPassing(err) {
			return fmt.Errorf("emptying index %q for on_truncate: apply: %w", index, err)
		}
		if err := backoff.Wait(ctx, err); err != nil {
			return err
		}
	}
}

// vacate notes that the index of a truncated table may now be deleted, unless other tables have documents there.
func (w *writer) vacate(ctx context.Context, r *engine.Record) error {
	name, _ := w.catalog.indexFor(r) // Without a usable name the table has no index.
	usage := w.catalog.Indices[name]
	shared := w.config.MergeTables || w.config.Index.IsSet() && !strings.Contains(w.config.Index.String(), "{{table}}")
	if usage == nil || shared && w.config.OnTruncate != truncateApply {
		return nil
	}
	if err := w.drain(ctx); err != nil {
		return err
	}
	usage.forget()
	usage.Vacant = true
	if w.config.OnTruncate == truncateApply {
		usage.Collections, usage.collections, usage.lastCollection = nil, nil, feed{}
	}
	return nil
}

// indexToEmpty returns the index of a truncate, or the reason to reject it.
func (w *writer) indexToEmpty(r *engine.Record) (string, error) {
	if w.config.OnTruncate != truncateApply {
		return "", fmt.Errorf("table %s was truncated or dropped, or its source copies it anew, but its documents stay in the index; delete them by hand or with streamctl verify --repair, and for the next time set on_truncate to apply or ignore", tableOf(r))
	}
	if _, err := versionOf(r); err != nil {
		return "", err
	}
	return w.catalog.indexFor(r)
}

// tableOf names a record's table or, if it has none, its topic.
func tableOf(r *engine.Record) string {
	return fmt.Sprintf("%q of source %s", cmp.Or(r.Table.String(), r.Origin.Topic), r.Origin.Source)
}

// shardReport tells whether a reply covers the whole index.
type shardReport struct {
	TimedOut bool `json:"timed_out"`
	Shards   struct {
		Failed int `json:"failed"`
	} `json:"_shards"`
}

func (r shardReport) incomplete() error {
	if r.TimedOut || r.Shards.Failed > 0 {
		return engine.Passing(errors.New("some shards did not answer"))
	}
	return nil
}

type page struct {
	shardReport
	ScrollID string `json:"_scroll_id"`
	Hits     struct {
		Hits []struct {
			Index   string `json:"_index"`
			ID      string `json:"_id"`
			Version uint64 `json:"_version"`
			Routing string `json:"_routing"`
		} `json:"hits"`
	} `json:"hits"`
}

// deletes returns the actions that remove the page's documents of at most that version.
// Without a version it removes each at its own: a plain delete would raise the
// version by one, and so refuse a replayed write that came after the truncate.
func (p *page) deletes(version uint64, held *holding) (actions []action) {
	for _, hit := range p.Hits.Hits {
		if version == 0 || hit.Version <= version {
			actions = append(actions, action{
				address: address{hit.Index, hit.ID}, verb: verbDelete, version: cmp.Or(version, hit.Version), routing: hit.Routing,
				held: held, record: engine.Record{Version: version},
			})
		}
	}
	return actions
}

// empty deletes the documents that are no newer than version, or all if that is zero.
func (w *writer) empty(ctx context.Context, index string, version uint64) error {
	c, path := w.own.client, []string{url.PathEscape(index)}
	refreshed, err := call[shardReport](ctx, c, esapi.IndicesRefreshRequest{Index: path})
	if refusalIn(err).detail.Type == indexNotFound {
		return nil
	}
	if err := cmp.Or(err, c.blame(refreshed.incomplete())); err != nil {
		return err
	}
	var held *holding
	if usage := w.catalog.Indices[index]; usage != nil {
		held = &usage.holding
	}
	var scrollID string
	defer func() { w.clearScroll(ctx, scrollID) }()
	var request esapi.Request = esapi.SearchRequest{
		Index:                     path,
		Body:                      strings.NewReader(`{"_source":false,"version":true,"sort":["_doc"]}`),
		Size:                      new(min(scrollPage, w.config.MaxRecords)),
		Scroll:                    scrollKeepAlive,
		AllowPartialSearchResults: new(false),
	}
	for {
		found, err := call[page](ctx, c, request)
		if refused := refusalIn(err); refused.status == http.StatusNotFound && refused.detail.Type != "" {
			return engine.Passing(err) // The scroll has expired, or the index has just gone.
		}
		scrollID = cmp.Or(found.ScrollID, scrollID)
		if err := cmp.Or(err, c.blame(found.incomplete())); err != nil || len(found.Hits.Hits) == 0 {
			return err
		}
		if err := w.own.deliverAll(ctx, found.deletes(version, held)); err != nil {
			return err
		}
		request = esapi.ScrollRequest{Body: scrollBody(scrollID), Scroll: scrollKeepAlive}
	}
}

// clearScroll frees a scroll early. The server does so by itself after scrollKeepAlive.
func (w *writer) clearScroll(ctx context.Context, id string) {
	if id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if _, err := call[struct{}](ctx, w.own.client, esapi.ClearScrollRequest{Body: scrollBody(id)}); err != nil {
		w.task.Log.Debug("a scroll is left to expire", "error", err)
	}
}

// scrollBody carries an id, which is Base64 and can be too long for a URL.
func scrollBody(id string) *strings.Reader {
	return strings.NewReader(fmt.Sprintf(`{"scroll_id":%q}`, id))
}
