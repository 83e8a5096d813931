package connect

import (
	"cmp"
	"regexp"
	"strings"
)

var synxdbFormats = map[string]string{
	"delimited_file": "delimited", "json": "json", "debeziumjson": "debezium",
	"zyzxjson": "synx_cdc", "csgjson": "synx_cdc", "ttjson": "synx_cdc",
}

func (c *connector) synxdbDataDir() setting { return c.either("synxdb.data.dir", "synxdb.dir") }

func (c *connector) synxdb() {
	source, group := c.consume(), c.consumerGroup()
	if !group.given() {
		group = c.name.with("connect-" + c.name.value)
	}
	source.set("group", group)
	c.warn(setting{Place: c.synxdbDataDir().Place}, "the vendor's offsets file is not read; a first start goes on from the consumer group %s", scalar(group.value))
	for _, part := range []string{"key", "value"} {
		v := c.converter(part)
		if c.own.has(v.class.key) {
			v.check()
		}
		v.ignore("SynxDB's messages are read as strings")
		v.checkEncoding()
	}
	table := c.synxdbFormat(c.convert("values"))

	sink := c.sink("synxdb")
	c.setURL(sink, "url", "SYNXDB_URL", c.require(c.get("synxdb.url.name")))
	sink.set("username", c.get("synxdb.user.name"))
	c.setSecret(sink, "password", "SYNXDB_PASSWORD", c.get("synxdb.user.password"))
	sink.set("database", c.get("synxdb.database.name"))
	sink.set("table", table)
	c.synxdbMerge(sink, table)
	binaryText := c.get("streamctl.binary_text")
	sink.set("binary_text", binaryText.with(c.choice(binaryText, "base64", "hex")))
	c.synxdbUpsert(sink)
	tolerating := c.synxdbRejectLimit(sink)
	c.setNumber(sink.child("flush"), "records", c.get("buffer.count.records"), 1, "")
	c.setNumber(sink.child("flush"), "bytes", c.get("buffer.size.bytes"), 1, "")
	c.setNumber(sink.child("flush"), "interval", c.get("buffer.flush.time"), 1, "s")
	c.keepRejected(tolerating)
}

// synxdbFormat returns the table, unless each message names its own.
func (c *connector) synxdbFormat(convert *entry) (table setting) {
	format := c.pick(c.require(c.get("synxdb.topic.format")), synxdbFormats)
	delimiter, table := c.get("synxdb.format.delimiter"), c.get("synxdb.topic.table")
	convert.set("from", format)
	switch format.value {
	case "delimited":
		// Trimming would leave nothing of a tab or another control character.
		delimiter.value = cmp.Or(delimiter.value, strings.TrimRight(delimiter.raw, " "), delimiter.raw[:min(len(delimiter.raw), 1)])
		if !delimiter.given() {
			c.note(delimiter, "is not set, so it is taken to be |")
			delimiter.value = "|"
		}
		convert.set("delimiter", delimiter)
		return c.require(table)
	case "json":
		c.require(table)
	case "debezium":
		c.unused("each message names its table", table)
		table = setting{}
	case "synx_cdc":
		if table.given() {
			c.warn(table, "every row goes to this table; remove the key to use the table that each message names")
		}
	}
	c.unused("the messages are JSON", delimiter)
	return table
}

// synxdbMerge takes a file that names one table for all its messages to ask for a merge.
func (c *connector) synxdbMerge(sink *entry, table setting) {
	merge := c.boolean(c.get("streamctl.merge_tables"))
	if !merge.given() && table.given() {
		merge = table.with("true")
	}
	sink.set("merge_tables", merge)
}

func (c *connector) synxdbUpsert(sink *entry) {
	s := c.get("synxdb.table.upsert")
	if !s.given() || strings.EqualFold(s.value, "false") {
		return
	}
	sink.set("upsert", s.with("true"))
	if strings.EqualFold(s.value, "true") {
		return
	}
	clause, err := parseUpsert(s.value)
	if err != nil {
		c.fail(s, "%v; write true, or a clause such as ON CONFLICT (id) DO UPDATE SET v = EXCLUDED.v", err)
	}
	sink.setList("key", clause.key, s)
	sink.setList("update_columns", clause.updated, s)
}

var rejectLimit = regexp.MustCompile(`(?i)^(?:LOG\s+ERRORS\s+(?:PERSISTENTLY\s+)?)?SEGMENT\s+REJECT\s+LIMIT\s+(\d+)(?:\s+ROWS)?\s*;?$`)

// synxdbRejectLimit returns the setting if it lets the job go on after a bad row.
func (c *connector) synxdbRejectLimit(sink *entry) setting {
	s := c.get("synxdb.ext.table.log.errors")
	if !s.given() || strings.EqualFold(s.value, "false") {
		return setting{}
	}
	if match := rejectLimit.FindStringSubmatch(s.value); match != nil {
		c.setNumber(sink, "reject_limit", s.with(match[1]), 2, "")
	} else {
		c.fail(s, "expected a limit in rows, as in LOG ERRORS SEGMENT REJECT LIMIT 5")
	}
	return s
}
