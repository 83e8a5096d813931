package elasticsearch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"streamctl/engine"
	"streamctl/internal/mirror"
)

var _ mirror.Rebuilder = (*config)(nil)

// shadow is the sink during a rebuild: it writes to indices whose names have a suffix.
type shadow struct {
	config config
	suffix string
}

// Shadow implements mirror.Rebuilder.
func (c *config) Shadow(generation string) (mirror.Shadow, error) {
	if c.DataStream {
		return nil, errDataStream
	}
	s := &shadow{*c, "-" + generation}
	// Only MongoDB is copied afresh, and its tables have these two parts.
	if err := s.config.Index.UnmarshalText([]byte(cmp.Or(c.Index.String(), "{{db}}.{{table}}") + s.suffix)); err != nil {
		return nil, err
	}
	if c.OnTruncate != truncateIgnore {
		s.config.OnTruncate = truncateApply // The new index holds nothing that anybody could miss.
	}
	return s, nil
}

func (s *shadow) Traits() engine.SinkTraits { return s.config.Traits() }

// shadowIndices creates the new indices.
type shadowIndices struct {
	*target
	suffix string
	ready  map[string]bool
}

// openIndices fails if an index that state names is gone, since its documents would not be copied again.
func (s *shadow) openIndices(ctx context.Context, task engine.Task, state []byte) (*shadowIndices, error) {
	t, err := s.config.openTarget(ctx, task, state)
	if err != nil {
		return nil, err
	}
	x := &shadowIndices{t, s.suffix, map[string]bool{}}
	for name := range t.catalog.indices {
		found, err := x.describe(ctx, name)
		if err == nil && found == nil {
			err = fmt.Errorf("index %q was deleted before the rebuild had finished", name)
		}
		if err != nil {
			t.Close()
			return nil, err
		}
		x.ready[name] = true
	}
	return x, nil
}

type shadowWriter struct {
	engine.Writer
	indices *shadowIndices
}

func (s *shadow) Open(ctx context.Context, task engine.Task, from engine.Restored) (engine.Writer, error) {
	indices, err := s.openIndices(ctx, task, from.State)
	if err != nil {
		return nil, err
	}
	w, err := s.config.Open(ctx, task, from)
	if err != nil {
		indices.Close()
		return nil, err
	}
	return shadowWriter{w, indices}, nil
}

func (w shadowWriter) Write(ctx context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	for i := range batch {
		// The writer rejects a record with no usable name.
		if name, unusable := w.indices.catalog.indexFor(&batch[i]); unusable == nil {
			if err := w.indices.create(ctx, name); err != nil {
				return err
			}
		}
	}
	return w.Writer.Write(ctx, batch, rejects)
}

func (w shadowWriter) Close() error {
	w.indices.Close()
	return w.Writer.Close()
}

// definition is an index as the server describes it.
type definition struct {
	name     string
	Aliases  map[string]map[string]json.RawMessage `json:"aliases,omitempty"`
	Mappings json.RawMessage                       `json:"mappings,omitempty"`
	Settings map[string]json.RawMessage            `json:"settings,omitempty"`
}

// describe returns the index that has a name or an alias, or nil.
func (x *shadowIndices) describe(ctx context.Context, name string) (*definition, error) {
	found, err := ask[map[string]*definition](ctx, x.target, func() esapi.Request {
		return esapi.IndicesGetRequest{Index: []string{url.PathEscape(name)}, FlatSettings: new(true), IgnoreUnavailable: new(true)}
	})
	if err != nil {
		return nil, fmt.Errorf("reading the definition of index %q: %w", name, err)
	}
	if len(found) > 1 {
		return nil, fmt.Errorf("alias %q stands for %d indices, but a rebuild replaces one; give the sink an alias of its own", name, len(found))
	}
	for index, d := range found {
		d.name = index
		return d, nil
	}
	return nil, nil
}

// ownSettings are the prefixes of settings that describe one index's life, and do not carry over to the next.
var ownSettings = []string{
	"index.uuid", "index.creation_date", "index.provided_name", "index.version.", "index.history.uuid", "index.blocks.",
	"index.resize.", "index.shrink.", "index.routing.allocation.initial_recovery.", "index.verified_", "index.remote_store.",
	"index.lifecycle.indexing_complete",
}

// create makes a new index like the one that it will replace.
func (x *shadowIndices) create(ctx context.Context, name string) error {
	if x.ready[name] {
		return nil
	}
	old, err := x.describe(ctx, strings.TrimSuffix(name, x.suffix))
	if err != nil {
		return err
	}
	var like definition
	if old != nil {
		like.Mappings, like.Settings = old.Mappings, old.Settings
		maps.DeleteFunc(like.Settings, func(key string, _ json.RawMessage) bool {
			return slices.ContainsFunc(ownSettings, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		})
	}
	body, err := json.Marshal(like)
	if err != nil {
		return err
	}
	_, err = ask[struct{}](ctx, x.target, func() esapi.Request {
		return esapi.IndicesCreateRequest{Index: url.PathEscape(name), Body: bytes.NewReader(body)}
	})
	if err != nil && refusalIn(err).detail.Type != "resource_already_exists_exception" {
		return fmt.Errorf("creating index %q: %w", name, err)
	}
	x.ready[name] = true
	return x.hide(ctx, name)
}

// hide takes away the aliases that an index template has given a new index, through which searches would see it too early.
func (x *shadowIndices) hide(ctx context.Context, name string) error {
	created, err := x.describe(ctx, name)
	if err != nil || created == nil {
		return err
	}
	if _, switched := created.Aliases[strings.TrimSuffix(name, x.suffix)]; switched {
		return nil
	}
	var actions []aliasAction
	for alias := range created.Aliases {
		actions = append(actions, newAliasAction("remove", name, alias, nil))
	}
	return x.backoff.Persist(ctx, func() error { return x.updateAliases(ctx, actions) })
}

// aliasAction has one member, named for its verb.
type aliasAction map[string]map[string]any

func newAliasAction(verb, index, alias string, properties map[string]json.RawMessage) aliasAction {
	members := map[string]any{"index": index}
	if alias != "" {
		members["alias"] = alias
	}
	for key, property := range properties {
		members[key] = property
	}
	return aliasAction{verb: members}
}

func (x *shadowIndices) updateAliases(ctx context.Context, actions []aliasAction) error {
	if len(actions) == 0 {
		return nil
	}
	body, err := json.Marshal(map[string][]aliasAction{"actions": actions})
	if err != nil {
		return err
	}
	reply, err := call[struct {
		Acknowledged bool `json:"acknowledged"`
	}](ctx, x.own.client, esapi.IndicesUpdateAliasesRequest{Body: bytes.NewReader(body)})
	if err == nil && !reply.Acknowledged {
		return engine.Passing(errors.New("not every node has acknowledged the change of aliases"))
	}
	return err
}

// Switch implements mirror.Shadow.
func (s *shadow) Switch(ctx context.Context, task engine.Task, state []byte, tables []engine.Table) ([]byte, error) {
	x, err := s.openIndices(ctx, task, state)
	if err != nil {
		return nil, err
	}
	defer x.Close()
	// A table without rows has no new index yet, but may have an old one that is full.
	for _, name := range x.namesFor(tables) {
		old, err := x.describe(ctx, strings.TrimSuffix(name, s.suffix))
		if old != nil {
			err = x.create(ctx, name)
		}
		if err != nil {
			return nil, err
		}
	}
	names := slices.Sorted(maps.Keys(x.ready))
	for _, name := range names {
		if err := x.refresh(ctx, name); err != nil {
			return nil, err
		}
	}
	// Each attempt looks again, because one whose reply was lost may have taken effect.
	if err := x.backoff.Persist(ctx, func() error { return x.moveAliases(ctx, names) }); err != nil {
		return nil, fmt.Errorf("switching the aliases: %w", err)
	}
	written := x.catalog.indices
	x.catalog.indices = map[string]*indexUsage{}
	for name, usage := range written {
		x.catalog.indices[strings.TrimSuffix(name, s.suffix)] = usage
	}
	return x.catalog.state()
}

// moveAliases gives each new index the name and the aliases of its old one, all in one request.
func (x *shadowIndices) moveAliases(ctx context.Context, names []string) error {
	var actions []aliasAction
	var outcomes [][]any
	for _, name := range names {
		alias := strings.TrimSuffix(name, x.suffix)
		old, err := x.describe(ctx, alias)
		switch {
		case err != nil:
			return err
		case old == nil:
			actions = append(actions, newAliasAction("add", name, alias, nil))
			outcomes = append(outcomes, []any{"alias", alias, "index", name})
			continue
		case old.name == name:
			continue
		case old.name == alias:
			// An alias cannot have the name of an index.
			actions = append(actions, newAliasAction("add", name, alias, nil), newAliasAction("remove_index", alias, "", nil))
			outcomes = append(outcomes, []any{"alias", alias, "index", name, "deleted", alias})
		default:
			outcomes = append(outcomes, []any{"alias", alias, "index", name, "yours_to_delete", old.name})
		}
		for other, properties := range old.Aliases {
			actions = append(actions, newAliasAction("add", name, other, properties))
			if old.name != alias {
				actions = append(actions, newAliasAction("remove", old.name, other, nil))
			}
		}
	}
	if err := x.updateAliases(ctx, actions); err != nil {
		return err
	}
	for _, outcome := range outcomes {
		x.task.Log.Info("switched to the new index", outcome...)
	}
	return nil
}
