package elasticsearch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"streamctl/engine"
)

// Herald implements engine.Shadow.
func (s *shadow) Herald(former []byte) ([]byte, error) {
	catalog, err := newCatalog(s.ordinary, former)
	if err != nil {
		return nil, err
	}
	catalog.Successors = s.suffix
	return catalog.encode()
}

// Switch implements engine.Shadow.
func (s *shadow) Switch(ctx context.Context, task engine.Task, h engine.Handover) (next []byte, err error) {
	err = s.withSuccessions(ctx, task, &h, func(x *shadowIndices, all []*succession, former *catalog) error {
		var names []string
		templated := map[string]tree{}
		for _, each := range all {
			// A table without rows has no new index yet, but may have an old one that is full.
			if err := x.create(ctx, x.catalog, each.name, former); err != nil {
				return err
			}
			given, _, err := x.templatesFor(ctx, each.name)
			if err != nil {
				return err
			}
			names, templated[each.name] = append(names, each.name), given.Aliases
		}
		// Each attempt looks again, because one whose reply was lost may have taken effect.
		if err := x.own.backoff.Persist(ctx, func() error { return x.moveAliases(ctx, names, templated) }); err != nil {
			return fmt.Errorf("switching the aliases: %w", err)
		}
		next, err = x.stateAfterSwitch(former)
		return err
	})
	return next, err
}

// stateAfterSwitch files what the rebuild knows under the sink's own names. Indices that were not replaced are no longer the job's to miss.
func (x *shadowIndices) stateAfterSwitch(former *catalog) ([]byte, error) {
	next := state{Version: stateVersion, Indices: map[string]*indexUsage{}, Late: x.catalog.Late}
	for name, usage := range former.Indices {
		next.Indices[name] = &indexUsage{holding: holding{Index: usage.Index, Vacant: true}, Collections: usage.Collections}
	}
	for name, usage := range x.catalog.Indices {
		usage.Templates, usage.Routing = 0, ""
		next.Indices[x.formerName(name)] = usage
	}
	if next.Late != nil {
		for _, repeats := range next.Late.Deletes {
			for i := range repeats {
				repeats[i].Name = x.formerName(repeats[i].Name)
			}
		}
	}
	return json.Marshal(&next)
}

// aliasAction has one member, named for its verb.
type aliasAction map[string]map[string]any

func newAliasAction(verb, index, alias string) aliasAction {
	members := map[string]any{"index": index}
	if alias != "" {
		members["alias"] = alias
	}
	return aliasAction{verb: members}
}

func addAlias[Property any](index, alias string, properties map[string]Property) aliasAction {
	action := newAliasAction("add", index, alias)
	for key, property := range properties {
		action["add"][key] = property
	}
	return action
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

// moveAliases gives each new index the name and the aliases of its old one, all in one request.
// templated has, for each, the aliases that the templates give it.
func (x *shadowIndices) moveAliases(ctx context.Context, names []string, templated map[string]tree) error {
	var actions []aliasAction
	var outcomes [][]any
	aliasOf := map[string]string{}
	for _, name := range names {
		alias := x.formerName(name)
		old, err := x.describe(ctx, alias)
		if err != nil {
			return err
		}
		for other := range templated[name] {
			if other != alias && (old == nil || old.Aliases[other] == nil) {
				actions = append(actions, addAlias(name, other, branch(templated[name], other)))
			}
		}
		switch {
		case old != nil && aliasOf[old.name] != "":
			return fmt.Errorf("%q and %q both lead to index %q, which a rebuild would split in two; set index to one name", aliasOf[old.name], alias, old.name)
		case old == nil:
			actions = append(actions, newAliasAction("add", name, alias))
			outcomes = append(outcomes, []any{"alias", alias, "index", name})
			continue
		case old.name == name:
			continue
		case old.name == alias:
			// An alias cannot have the name of an index.
			actions = append(actions, newAliasAction("add", name, alias), newAliasAction("remove_index", alias, ""))
			outcomes = append(outcomes, []any{"alias", alias, "index", name, "deleted", alias})
		default:
			outcomes = append(outcomes, []any{"alias", alias, "index", name, "yours_to_delete", old.name})
		}
		aliasOf[old.name] = alias
		for other, properties := range old.Aliases {
			actions = append(actions, addAlias(name, other, properties))
			if old.name != alias {
				actions = append(actions, newAliasAction("remove", old.name, other))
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
