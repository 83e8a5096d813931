package elasticsearch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"streamctl/engine"
	"streamctl/internal/nametemplate"
)

// stateVersion is that of the sink's state in a checkpoint. testdata holds a sample of each.
const stateVersion = 1

type state struct {
	Version int                    `json:"version"`
	Indices map[string]*indexUsage `json:"indices"`
}

// indexUsage is what the sink has ever written to one index.
type indexUsage struct {
	// Feeds are the first two, which is enough to tell whether any one is alone.
	Feeds []feed `json:"feeds"`
	// KeyType is that of the first key.
	KeyType string `json:"key_type,omitempty"`

	// These last for one run.
	written, warnedOfFeeds, warnedOfTypes bool
}

// feed is one source's table or, for records without one, its topic.
type feed struct {
	Source string `json:"source"`
	DB     string `json:"db,omitempty"`
	Schema string `json:"schema,omitempty"`
	Table  string `json:"table,omitempty"`
	Topic  string `json:"topic,omitempty"`
}

func feedOf(r *engine.Record) feed {
	f := feed{Source: r.Origin.Source, DB: r.Table.DB, Schema: r.Table.Schema, Table: r.Table.Name}
	if r.Table == (engine.Table{}) {
		f.Topic = r.Origin.Topic
	}
	return f
}

func (f feed) String() string {
	table := engine.Table{DB: f.DB, Schema: f.Schema, Name: f.Table}
	return fmt.Sprintf("%q of source %s", cmp.Or(table.String(), f.Topic), f.Source)
}

// catalog names the index for each record and remembers what went where.
type catalog struct {
	template nametemplate.Template
	format   idFormat
	log      *slog.Logger
	indices  map[string]*indexUsage
	names    map[nametemplate.Parts]string
	// fresh lists the indices that this run has begun to write to and not yet probed.
	fresh []string
}

func newCatalog(c *config, log *slog.Logger, stored []byte) (*catalog, error) {
	restored := state{Version: stateVersion}
	if stored != nil {
		restored.Version = 0
		err := json.Unmarshal(stored, &restored)
		if restored.Version > stateVersion {
			return nil, fmt.Errorf("the checkpoint holds this sink's state in format %d, which a newer streamctl wrote; run that version", restored.Version)
		}
		if err != nil || restored.Version != stateVersion {
			return nil, errors.Join(errors.New("the checkpoint holds a state that is not an elasticsearch sink's; give this sink another id"), err)
		}
	}
	if restored.Indices == nil {
		restored.Indices = map[string]*indexUsage{}
	}
	return &catalog{template: c.Index, format: c.IDFormat, log: log, indices: restored.Indices, names: map[nametemplate.Parts]string{}}, nil
}

func (c *catalog) state() ([]byte, error) { return json.Marshal(state{stateVersion, c.indices}) }

// indexFor returns the name of r's index, or the reason to reject r.
func (c *catalog) indexFor(r *engine.Record) (string, error) {
	parts := nametemplate.PartsOf(r)
	if name, known := c.names[parts]; known {
		return name, nil
	}
	name := cmp.Or(parts.Table.String(), parts.Topic)
	if c.template.IsSet() {
		var err error
		if name, err = c.template.Expand(parts); err != nil {
			return "", err
		}
	}
	if name == "" {
		return "", errors.New("the record has no table or topic to name its index after; set index")
	}
	if err := checkIndexName(name); err != nil {
		return "", fmt.Errorf("%q cannot be used: %w; set index to another name", name, err)
	}
	const mostNames = 4096
	if len(c.names) == mostNames {
		clear(c.names)
	}
	name = strings.ToLower(name)
	c.names[parts] = name
	return name, nil
}

// checkIndexName applies the server's rules to a name that is yet to be lower-cased.
func checkIndexName(name string) error {
	const forbidden, longest = `\/*?"<>|,#:`, 255
	switch {
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("an index name must be UTF-8 text without control characters")
	case strings.ContainsAny(name, forbidden+" "):
		return fmt.Errorf("an index name may hold no space and none of %s", forbidden)
	case strings.IndexAny(name, "-_+") == 0 || name == "." || name == "..":
		return errors.New(`an index name may not start with "-", "_" or "+", nor be "." or ".."`)
	case len(strings.ToLower(name)) > longest:
		return fmt.Errorf("an index name may have at most %d bytes", longest)
	default:
		return nil
	}
}

// note records that r goes to index, and warns once a run if ids may collide
// there. keyType is empty for a generated id, which collides with nothing.
func (c *catalog) note(index string, r *engine.Record, keyType string) {
	usage := c.indices[index]
	if usage == nil {
		usage = new(indexUsage)
		c.indices[index] = usage
	}
	if !usage.written {
		usage.written = true
		c.fresh = append(c.fresh, index)
	}
	if from := feedOf(r); len(usage.Feeds) < 2 && !slices.Contains(usage.Feeds, from) {
		usage.Feeds = append(usage.Feeds, from)
	}
	if keyType == "" {
		return
	}
	if len(usage.Feeds) > 1 && !usage.warnedOfFeeds {
		usage.warnedOfFeeds = true
		c.log.Warn("several tables share an index, so rows with equal keys overwrite each other; if their keys can be equal, give each table an index of its own",
			"index", index, "first", usage.Feeds[0].String(), "second", usage.Feeds[1].String())
	}
	usage.KeyType = cmp.Or(usage.KeyType, keyType)
	if keyType != usage.KeyType && c.format != idTyped && !usage.warnedOfTypes {
		usage.warnedOfTypes = true
		c.log.Warn(`an index gets keys of several types, whose ids can collide as those of 1 and "1" do; id_format: typed keeps them apart`,
			"index", index, "first", usage.KeyType, "second", keyType)
	}
}

// otherFeed returns a feed, other than r's, that has gone to index.
func (c *catalog) otherFeed(index string, r *engine.Record) (feed, bool) {
	if usage := c.indices[index]; usage != nil {
		for _, f := range usage.Feeds {
			if f != feedOf(r) {
				return f, true
			}
		}
	}
	return feed{}, false
}
