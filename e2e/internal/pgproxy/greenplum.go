package pgproxy

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
)

// Unparsable makes an external table with LOG ERRORS skip the row that holds it.
const Unparsable = "unparsable"

// Greenplum makes PostgreSQL pass for a Greenplum coordinator. An external table becomes
// a table of file_fdw that runs the segment command. Clauses on distribution and storage
// are dropped. It shows nothing about Greenplum's own parser, locks or plans.
type Greenplum struct {
	// Segment is the path of the segment command, and Dir a folder that the server may write to.
	Segment, Dir string

	flags atomic.Pointer[func() string]
	// Scans counts the statements that read an external table.
	Scans atomic.Int64
}

// SetFlags has each new external table ask flags for those of its segment command.
func (g *Greenplum) SetFlags(flags func() string) { g.flags.Store(&flags) }

func (g *Greenplum) errorLog() string { return filepath.Join(g.Dir, "error-log") }

// Setup returns the SQL that a superuser must run once in the database.
func (g *Greenplum) Setup() string {
	return fmt.Sprintf(`
CREATE EXTENSION file_fdw;
CREATE SERVER segments FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE public.error_log (linenum integer, errmsg text) SERVER segments OPTIONS (filename '%[1]s');
CREATE FUNCTION pg_catalog.gp_read_error_log(text) RETURNS SETOF public.error_log LANGUAGE sql AS 'TABLE public.error_log';
CREATE FUNCTION pg_catalog.gp_truncate_error_log(text) RETURNS void LANGUAGE sql AS $$ COPY (SELECT WHERE false) TO '%[1]s' $$;
CREATE FUNCTION pg_catalog.pg_get_table_distributedby(oid) RETURNS text LANGUAGE sql AS $$
	SELECT coalesce((SELECT replace(pg_get_constraintdef(oid), 'PRIMARY KEY', 'DISTRIBUTED BY') FROM pg_constraint WHERE conrelid = $1 AND contype = 'p'), 'DISTRIBUTED RANDOMLY') $$;
`, g.errorLog())
}

var (
	externalTable = regexp.MustCompile(`^CREATE READABLE EXTERNAL TEMP TABLE (\w+) (\(.*\)) LOCATION \('(gpfdists?://[^']+)'\) FORMAT 'TEXT' \(NEWLINE 'LF'\) ENCODING 'UTF8'( LOG ERRORS SEGMENT REJECT LIMIT \d+ ROWS)?$`)
	distribution  = regexp.MustCompile(`( WITH \(appendonly=false\))? DISTRIBUTED (RANDOMLY|BY \(.*\))$`)
	externalScan  = regexp.MustCompile(`FROM pg_temp\.\w*external`)
)

// Rewrite is a Rewrite.
func (g *Greenplum) Rewrite(session int, statement string) string {
	if externalScan.MatchString(statement) {
		g.Scans.Add(1)
	}
	parts := externalTable.FindStringSubmatch(statement)
	if parts == nil {
		return strings.NewReplacer(
			"'pg_catalog.gp_distribution_policy'", "'pg_catalog.pg_class'",
			"current_setting('gp_session_id')", fmt.Sprint(session),
			"rolcreaterextgpfd", "false",
		).Replace(distribution.ReplaceAllString(statement, ""))
	}
	flags, filter := "-late 1", ""
	if ask := g.flags.Load(); ask != nil && *ask != nil {
		flags = (*ask)()
	}
	if parts[4] != "" {
		// With one segment the lines stay in order, so their numbers are those of the batch.
		flags = "-segments 1"
		filter = fmt.Sprintf(` | awk '/%s/ { print NR "\tskipped by LOG ERRORS" >> "%s"; next } { print }'`, Unparsable, g.errorLog())
	}
	return fmt.Sprintf("CREATE FOREIGN TABLE pg_temp.%s %s SERVER segments OPTIONS (format 'text', program $run$%s -session %d %s %s%s$run$)",
		parts[1], parts[2], g.Segment, session, flags, parts[3], filter)
}
