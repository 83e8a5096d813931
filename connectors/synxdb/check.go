package synxdb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamctl/engine"
)

// Check implements engine.Checker. It leaves nothing behind, and fences no running job.
func (c *config) Check(ctx context.Context, task engine.Task) error {
	p := newPlanner(c, task)
	s, err := p.connect(ctx)
	if err != nil {
		return err
	}
	defer p.disconnect()
	g := newLedger(c, task, ledgerPlace{})
	problems := []error{g.blame(checkOwnTable(ctx, s, g.progress, "SELECT", "INSERT", "UPDATE"))}
	if problems[0] == nil {
		problems = append(problems, g.blame(checkOwnTable(ctx, s, g.rejects, "SELECT", "INSERT", "DELETE")))
	}
	names, err := c.knownTables(ctx, s)
	problems = append(problems, err)
	for _, n := range names {
		problems = append(problems, p.checkTable(ctx, n))
	}
	server, err := c.chooseTransport(ctx, task)
	if server != nil {
		err = server.Close()
	}
	return errors.Join(append(problems, err)...)
}

// knownTables lists the tables that the config names without a record's help.
func (c *config) knownTables(ctx context.Context, s *session) (names []name, err error) {
	if c.Table.IsSet() && c.Table.IsFixed() {
		n, err := c.Table.nameFor(engine.NameParts{})
		if err != nil {
			return nil, err
		}
		return []name{n}, nil
	}
	if len(c.Include) == 0 {
		return nil, nil
	}
	for _, pattern := range c.Include {
		if !strings.Contains(pattern, "*") {
			names = append(names, parseName(pattern))
		}
	}
	rows, err := s.query(ctx, sql("SELECT n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'p') ORDER BY 1, 2"))
	for _, row := range rows {
		n := name{row[0], row[1]}
		listed := slices.ContainsFunc(names, func(other name) bool { return strings.EqualFold(other.String(), n.String()) })
		if !listed && c.permits(n) == nil {
			names = append(names, n)
		}
	}
	return names, err
}

func (p *planner) checkTable(ctx context.Context, n name) error {
	c := p.config
	to, err := p.lookUp(ctx, n)
	switch t := to.table; {
	case err != nil:
		return err
	case errors.Is(to.unroutable, errNoTable) && c.makesTables():
		return checkCreate(ctx, p.session, n)
	case t == nil:
		return to.unroutable
	case t.unfit != nil:
		return t.blame(t.unfit)
	case len(t.key) == 0:
		p.task.Log.Warn("the table has no key, so it takes new rows but no updates or deletes", "table", t.name.String())
		return checkPrivileges(ctx, p.session, t.name, "INSERT")
	default:
		return errors.Join(checkPrivileges(ctx, p.session, t.name, "SELECT", "INSERT", "UPDATE", "DELETE"), checkTemporary(ctx, p.session))
	}
}

func checkOwnTable(ctx context.Context, s *session, n name, privileges ...string) error {
	found, err := s.exists(ctx, n)
	switch {
	case err != nil:
		return err
	case !found:
		return checkCreate(ctx, s, n)
	}
	return checkPrivileges(ctx, s, n, privileges...)
}

func checkPrivileges(ctx context.Context, s *session, n name, privileges ...string) error {
	rows, err := s.query(ctx, sql("SELECT string_agg(p, ', '), current_user FROM unnest(string_to_array($2, ',')) p WHERE NOT has_table_privilege($1::text, p)", n.quoted(), strings.Join(privileges, ",")))
	if err != nil || rows[0][0] == "" {
		return err
	}
	return fmt.Errorf("the role lacks privileges; run GRANT %s ON %s TO %s", rows[0][0], n.quoted(), quote(rows[0][1]))
}

func checkCreate(ctx context.Context, s *session, n name) error {
	schema, err := s.findSchema(ctx, n.schema)
	if err != nil {
		return err
	}
	if schema == "" {
		return fmt.Errorf("there is no schema to create %s in", n)
	}
	rows, err := s.query(ctx, sql("SELECT has_schema_privilege($1::text, 'CREATE'), current_user", schema))
	if err != nil || rows[0][0] == sqlTrue {
		return err
	}
	return fmt.Errorf("the role may not create %s; run GRANT CREATE ON SCHEMA %s TO %s", n, quote(schema), quote(rows[0][1]))
}

func checkTemporary(ctx context.Context, s *session) error {
	rows, err := s.query(ctx, sql("SELECT has_database_privilege(current_database(), 'TEMP'), current_database(), current_user"))
	if err != nil || rows[0][0] == sqlTrue {
		return err
	}
	return fmt.Errorf("the role may not create the temporary table that merging needs; run GRANT TEMP ON DATABASE %s TO %s", quote(rows[0][1]), quote(rows[0][2]))
}
