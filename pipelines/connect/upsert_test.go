package connect

import (
	"fmt"
	"strings"
	"testing"
)

var upsertCases = map[string]string{
	`ON CONFLICT (id) DO UPDATE SET v = EXCLUDED.v`:                          `["id"] ["v"]`,
	`on conflict(A,"B ""x""")do update set C=excluded.c , "É"=EXCLUDED.É;`:   `["a" "B \"x\""] ["c" "É"]`,
	`ON CONFLICT (id) DO UPDATE SET (a, b) = ROW(EXCLUDED.a, EXCLUDED.b)`:    `["id"] ["a" "b"]`,
	`ON CONFLICT (id) DO NOTHING`:                                            `["id"] ["id"]`,
	`ON CONFLICT DO NOTHING`:                                                 "must list the key's columns",
	`ON CONFLICT ON CONSTRAINT pk DO NOTHING`:                                "must list the key's columns",
	`ON CONFLICT (lower(id)) DO NOTHING`:                                     "must list the key's columns",
	`ON CONFLICT (") DO NOTHING`:                                             "must list the key's columns",
	`ON CONFLICT (id) WHERE live DO NOTHING`:                                 "expected DO UPDATE SET",
	`ON CONFLICT (id) DO UPDATE SET v = EXCLUDED.w`:                          "its own new value",
	`ON CONFLICT (id) DO UPDATE SET v = now()`:                               "its own new value",
	`ON CONFLICT (id) DO UPDATE SET v = EXCLUDED.v + 1`:                      `from "+" on`,
	`ON CONFLICT (id) DO UPDATE SET v = EXCLUDED.v WHERE t.at < EXCLUDED.at`: `from "WHERE" on`,
	`ON CONFLICT (id) DO UPDATE SET v = EXCLUDED.v; DELETE FROM t`:           `from "DELETE" on`,
	`ON CONFLICT (id) DO UPDATE SET v = EXCLUDED.v,`:                         "expected a column",
	`yes`: "expected ON CONFLICT",
}

func TestUpsertClauses(t *testing.T) {
	for clause, want := range upsertCases {
		u, err := parseUpsert(clause)
		if got := fmt.Sprintf("%q %q", u.key, u.updated); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s and %v, want %s", clause, got, err, want)
		}
	}
}

func FuzzUpsert(f *testing.F) {
	for clause := range upsertCases {
		f.Add(clause)
	}
	f.Fuzz(func(t *testing.T, clause string) {
		if u, err := parseUpsert(clause); err == nil && (len(u.key) == 0 || len(u.updated) == 0) {
			t.Errorf("%q gives %+v", clause, u)
		}
	})
}
