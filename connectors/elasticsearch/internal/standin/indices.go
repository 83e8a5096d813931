package standin

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
)

// Create makes an empty index, in place of any with that name.
func (s *Server) Create(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.create(name)
}

func (s *Server) create(name string) {
	s.indices[name] = &index{uuid: rand.Text(), documents: map[string]Document{}}
}

// Delete removes an index, also from its aliases.
func (s *Server) Delete(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.indices, name)
	for alias, members := range s.aliases {
		s.aliases[alias] = slices.DeleteFunc(members, func(member string) bool { return member == name })
	}
}

// Alias gives a name to exactly these indices. The last takes the writes.
func (s *Server) Alias(name string, indices ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.aliases[name] = indices
}

// Reindex makes an index with the documents of another, each at version 1.
func (s *Server) Reindex(from, to string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.create(to)
	for id, d := range s.indices[from].live() {
		s.indices[to].documents[id] = Document{d.Source, 1}
	}
}

// Restore puts documents from a snapshot in the place of an index's own. The index keeps its UUID.
func (s *Server) Restore(name string, documents map[string]Document) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.indices[name].documents, s.indices[name].history = documents, rand.Text()
}

func (s *Server) writeIndex(name string) string {
	if members := s.aliases[name]; len(members) > 0 {
		return members[len(members)-1]
	}
	return name
}

// definition describes indices that map no field.
func (s *Server) definition(c call) (int, object) {
	found, flat := object{}, c.URL.Query().Get("flat_settings") == "true"
	for name := range strings.SplitSeq(c.PathValue("index"), ",") {
		members := s.aliases[name]
		if len(members) == 0 {
			members = []string{name}
		}
		if s.indices[members[0]] == nil && flat && !s.options.NoIndices {
			s.create(name)
		}
		if s.indices[members[0]] == nil {
			if c.URL.Query().Get("ignore_unavailable") == "true" {
				continue
			}
			return failure(http.StatusNotFound, "index_not_found_exception", "no such index")
		}
		for _, member := range members {
			found[member] = object{"mappings": object{"dynamic": "false"}, "aliases": s.aliasesOf(member), "settings": s.indices[member].settings(flat)}
		}
	}
	return http.StatusOK, found
}

func (s *Server) aliasesOf(index string) object {
	aliases := object{}
	for alias, members := range s.aliases {
		if slices.Contains(members, index) {
			aliases[alias] = object{"is_write_index": s.writeIndex(alias) == index}
		}
	}
	return aliases
}

func (x *index) settings(flat bool) object {
	flattened, nested := object{"index.uuid": x.uuid}, object{"uuid": x.uuid}
	if x.history != "" {
		flattened["index.history.uuid"], nested["history"] = x.history, object{"uuid": x.history}
	}
	if flat {
		return flattened
	}
	return object{"index": nested}
}
