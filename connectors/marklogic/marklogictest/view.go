package marklogictest

import (
	"fmt"
	"slices"
)

// Null stands for a null cell in a Row.
const Null = "\x00null"

// A Column is part of a view.
type Column struct {
	Name string
	// Type is int, long, integer, unsignedLong, decimal, float, double, string, boolean, dateTime,
	// date or time, or json or xml for a document.
	Type string
}

// A Row holds a lexical form, or Null, for each column. Responses keep the spelling of fractions
// and times.
type Row []string

// A View is a table that plans can read. Its methods panic on a row that does not fit it, which
// is a mistake in the test.
type View struct {
	server  *Server
	columns []column
	commits []commit // Guarded by the server's lock, and only appended to.
}

type viewName struct{ schema, view string }

// A commit is rows that become visible together: either stored ones or generated ones.
type commit struct {
	timestamp uint64
	stored    [][]value
	generated int
	generate  func(i int) Row
}

// CreateView adds an empty view, in place of any of that name.
func (s *Server) CreateView(schema, name string, columns ...Column) *View {
	v := &View{server: s}
	for _, c := range columns {
		declared, ok := dataTypes[c.Type]
		if !ok {
			declared, ok = documentTypes[c.Type]
		}
		if !ok {
			panic(fmt.Sprintf("marklogicfake: column %s has the unknown type %q", c.Name, c.Type))
		}
		v.columns = append(v.columns, column{schema: schema, view: name, name: c.Name, declared: &declared})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.databases[s.opts.Database].views[viewName{schema, name}] = v
	return v
}

// Insert commits rows together.
func (v *View) Insert(rows ...Row) {
	var c commit
	for _, row := range rows {
		c.stored = append(c.stored, v.mustParse(row))
	}
	v.commit(c)
}

// Generate commits count rows that are made anew for each query and never stored. They must
// ascend in the first column: if the view holds nothing else, ordering by that needs no memory.
func (v *View) Generate(count int, row func(i int) Row) {
	v.commit(commit{generated: count, generate: row})
}

// Merge makes every timestamp before the last commit stale.
func (s *Server) Merge() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mergedAt = s.now
}

func (v *View) commit(c commit) {
	v.server.mu.Lock()
	defer v.server.mu.Unlock()
	v.server.now++
	c.timestamp = v.server.now
	v.commits = append(v.commits, c)
}

func (v *View) mustParse(row Row) []value {
	if len(row) != len(v.columns) {
		panic(fmt.Sprintf("marklogicfake: the row %q does not have %d cells", row, len(v.columns)))
	}
	cells := make([]value, len(row))
	for i, text := range row {
		if text == Null {
			continue
		}
		var err error
		if cells[i], err = v.columns[i].declared.cast(text); err != nil {
			panic(fmt.Sprintf("marklogicfake: column %s: %v", v.columns[i].name, err))
		}
	}
	return cells
}

// readView returns a view's rows as of a timestamp, in the order of their commits.
func (s *Server) readView(db *database, name viewName, timestamp uint64) (relation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, ok := db.views[name]
	if !ok {
		return relation{}, queryError("SQL-TABLENOTFOUND", "Unknown table: Table '%s.%s' not found", name.schema, name.view)
	}
	commits := v.commits
	for len(commits) > 0 && commits[len(commits)-1].timestamp > timestamp {
		commits = commits[:len(commits)-1]
	}
	columns := slices.Clone(v.columns)
	if len(commits) == 1 && commits[0].generate != nil {
		columns[0].ascends = true
	}
	return relation{columns, func(yield func([]value, error) bool) {
		for _, c := range commits {
			for _, row := range c.stored {
				if !yield(row, nil) {
					return
				}
			}
			for i := range c.generated {
				if !yield(v.mustParse(c.generate(i)), nil) {
					return
				}
			}
		}
	}}, nil
}
