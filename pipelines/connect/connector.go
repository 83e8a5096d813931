package connect

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"streamctl/internal/suggest"
)

// kind is a connector that streamctl can stand in for.
type kind struct {
	// classes are its names. Connect also takes them without the package, and without "Connector".
	classes []string
	// prefixes start the keys that only it has.
	prefixes  []string
	translate func(*connector)
	// dataDir, if set, returns the folder in which it keeps its progress.
	dataDir func(*connector) setting
}

var kinds = []kind{
	{
		classes:  []string{"com.marklogic.kafka.connect.source.MarkLogicSourceConnector"},
		prefixes: []string{"ml.connection.", "ml.source."}, translate: (*connector).marklogic,
	},
	{
		classes:  []string{"cn.synxdb.kafka.connector.SynxDBSinkConnector"},
		prefixes: []string{"synxdb."}, translate: (*connector).synxdb, dataDir: (*connector).synxdbDataDir,
	},
	{
		classes:  []string{"org.apache.hudi.connect.HoodieSinkConnector", "org.apache.hudi.connect.HudiSinkConnector"},
		prefixes: []string{"hoodie.", "target.base.path", "target.table.name"}, translate: (*connector).hudi,
	},
}

func (k kind) isNamed(name string) bool {
	return slices.ContainsFunc(k.classes, func(class string) bool { return namesClass(name, class, "Connector") })
}

// namesClass reports whether name is class or one of the aliases that Connect makes for it.
func namesClass(name, class, suffix string) bool {
	simple := setting{value: class}.class()
	return name == class || name == simple || name+suffix == simple
}

func (k kind) ownsKeyOf(s *section) bool {
	for key := range s.settings {
		if slices.ContainsFunc(k.prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			return true
		}
	}
	return false
}

func isConnector(s *section) bool {
	return slices.ContainsFunc([]string{"connector.class", "name", "topics", "topics.regex"}, s.has) ||
		slices.ContainsFunc(kinds, func(k kind) bool { return k.ownsKeyOf(s) })
}

// connector is the work on one connector.
type connector struct {
	*translation
	own  *section
	kind kind
	name setting
	// id starts the ids of its nodes, and label the names of its files.
	id, label string
	// missing lists the required keys that no file has.
	missing []string
	// last is the id of its newest node, and rejecting are those that may reject a record.
	last      string
	rejecting []string
}

var (
	notInID     = regexp.MustCompile(`[^\pL\p{Nd}_-]`)
	notFileName = regexp.MustCompile(`^\.|[\pC/\\:*?"<>|+]`)
)

// newConnector returns nil for one of an unknown kind.
func (t *translation) newConnector(own *section) *connector {
	c := &connector{translation: t, own: own}
	base := filepath.Base(own.File)
	c.name = c.get("name")
	c.name.value = cmp.Or(c.name.value, strings.TrimSuffix(base, filepath.Ext(base)), "connector")
	c.id = shorten(notInID.ReplaceAllString(c.name.value, "_"))
	c.label = shorten(c.name.value)
	if notFileName.MatchString(c.name.value) {
		c.label = c.id + "-" + digest(c.name.value)
	}

	class := c.get("connector.class")
	var classes []string
	var matches []kind
	for _, k := range kinds {
		classes = append(classes, k.classes...)
		if k.isNamed(class.value) || !class.given() && k.ownsKeyOf(own) {
			matches = append(matches, k)
		}
	}
	switch {
	case len(matches) == 1:
		c.kind = matches[0]
		return c
	case class.given():
		c.fail(class, "streamctl cannot stand in for %s; use one of %s", quoted(class.value), strings.Join(classes, ", "))
	default:
		c.fail(class, "is missing, and the other keys do not point to one connector; use one of %s", strings.Join(classes, ", "))
	}
	return nil
}

func (c *connector) translate() {
	c.kind.translate(c)
	if len(c.missing) > 0 {
		c.fail(setting{Place: c.own.Place}, "required keys are missing: %s", strings.Join(slices.Compact(slices.Sorted(slices.Values(c.missing))), ", "))
	}
}

// get returns the first of the keys that the connector has, or else the first that the worker has.
// Those that it overrides count as read.
func (c *connector) get(keys ...string) setting {
	return c.getFrom([]*section{c.own, c.worker}, keys...)
}

func (c *connector) getFrom(sections []*section, keys ...string) setting {
	found := setting{Place: c.own.Place, key: keys[len(keys)-1]}
	for _, s := range sections {
		for _, key := range keys {
			c.asked[key], s.read[key] = true, true
			if !found.present && s.has(key) {
				found = s.settings[key]
			}
		}
	}
	return found
}

// either returns a setting that has two names.
func (c *connector) either(key, alias string) setting {
	s, other := c.get(key), c.get(alias)
	switch {
	case !s.given() && other.given():
		return other
	case other.given() && other.value != s.value:
		c.fail(other, "means the same as %s, but has another value; keep one", key)
	}
	return s
}

func (c *connector) require(s setting) setting {
	if !s.given() {
		c.missing = append(c.missing, s.key)
	}
	return s
}

// choice returns which of the words s has, in any case, or "".
func (c *connector) choice(s setting, words ...string) string {
	if i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, s.value) }); i >= 0 {
		return words[i]
	}
	if s.given() {
		c.fail(s, "unknown choice; %s", suggest.Advice(s.value, words))
	}
	return ""
}

// pick is choice for words that stand for others.
func (c *connector) pick(s setting, meanings map[string]string) setting {
	return s.with(meanings[c.choice(s, slices.Sorted(maps.Keys(meanings))...)])
}

// boolean returns s as "true", "false" or not given.
func (c *connector) boolean(s setting) setting { return s.with(c.choice(s, "true", "false")) }

func (c *connector) isTrue(s setting) bool { return c.boolean(s).value == "true" }

func (c *connector) isFalse(s setting) bool { return c.boolean(s).value == "false" }

// number returns a whole number in its plainest form, and false if s is not given or at fault.
func (c *connector) number(s setting, least int64) (n int64, ok bool) {
	if !s.given() {
		return 0, false
	}
	n, err := strconv.ParseInt(s.value, 10, 64)
	if err != nil || n < least {
		advice := ""
		if strings.Contains(s.value, "#") {
			advice = "; a comment needs a line of its own"
		}
		c.fail(s, "expected a whole number, at least %d%s", least, advice)
		return 0, false
	}
	return n, true
}

// setNumber copies a whole number, with a unit after it.
func (c *connector) setNumber(e *entry, key string, s setting, least int64, unit string) {
	if n, ok := c.number(s, least); ok {
		e.set(key, s.with(strconv.FormatInt(n, 10)+unit))
	}
}

// unused notes that the settings, if given, have no effect, and why.
func (c *connector) unused(reason string, settings ...setting) {
	for _, s := range settings {
		if s.given() {
			c.note(s, "has no effect: %s", reason)
		}
	}
}

// node adds a node to a section of the document. Its id ends in role.
func (c *connector) node(section, role, nodeType string) *entry {
	e := c.nodes.child(section).child(c.id + "-" + role)
	e.from = setting{Place: c.own.Place}
	e.fix("type", nodeType)
	return e
}

func (c *connector) source(nodeType string) *entry {
	e := c.node("sources", "source", nodeType)
	c.last = e.key
	return e
}

// next adds a node that reads the last one.
func (c *connector) next(section, role, nodeType string) *entry {
	e := c.node(section, role, nodeType)
	e.setList("inputs", []string{c.last}, e.from)
	c.last, c.rejecting = e.key, append(c.rejecting, e.key+".errors")
	return e
}

func (c *connector) convert(role string) *entry { return c.next("operators", role, "convert") }

func (c *connector) sink(nodeType string) *entry { return c.next("sinks", "sink", nodeType) }

// keepRejected gives rejected records a place if the job is to go on after one:
// because of errors.tolerance, or of a key of the connector's own, which is then given.
func (c *connector) keepRejected(tolerating setting) {
	if tolerance := c.get("errors.tolerance"); c.choice(tolerance, "none", "all") == "all" {
		tolerating = tolerance
	}
	topic := c.get("errors.deadletterqueue.topic.name")
	if !tolerating.given() {
		c.unused("without errors.tolerance=all, a rejected record stops the job", topic)
		return
	}
	if !topic.given() {
		path := filepath.Join(c.folder, c.label+".rejected.jsonl")
		c.note(tolerating, "rejected records are kept in %s", path)
		file := c.node("sinks", "rejected", "file")
		file.setList("inputs", c.rejecting, file.from)
		file.fix("path", path)
		return
	}
	if c.reads(topic.value) {
		c.fail(topic, "the connector reads this topic, so its dead letters would come back; choose another")
	}
	queue := c.node("sinks", "rejected", "kafka")
	queue.setList("inputs", c.rejecting, queue.from)
	c.produceTo(queue, topic)
}
