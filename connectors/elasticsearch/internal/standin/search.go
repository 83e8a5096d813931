package standin

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strconv"
)

// scroll is the part of a search's hits that has not been sent.
type scroll struct {
	hits []object
	size int
}

// OpenScrolls returns how many scrolls have not been cleared.
func (s *Server) OpenScrolls() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.scrolls)
}

func (s *Server) refresh(c call) (int, object) {
	x := s.indices[s.writeIndex(c.PathValue("index"))]
	if x == nil {
		return failure(http.StatusNotFound, "index_not_found_exception", "no such index")
	}
	x.searchable = x.live()
	return http.StatusOK, object{"_shards": object{"failed": 0}}
}

func (s *Server) count(c call) (int, object) {
	x := s.indices[s.writeIndex(c.PathValue("index"))]
	if x == nil {
		return failure(http.StatusNotFound, "index_not_found_exception", "no such index")
	}
	return http.StatusOK, object{"count": len(x.searchable)}
}

func (s *Server) get(c call) (int, object) {
	var body struct{ Docs []Action }
	if err := json.Unmarshal(c.body, &body); err != nil {
		s.t.Errorf("malformed multi-get: %v", err)
	}
	docs := make([]object, len(body.Docs))
	for i, wanted := range body.Docs {
		docs[i] = object{"_index": s.writeIndex(wanted.Index), "_id": wanted.ID}
		if x := s.indices[s.writeIndex(wanted.Index)]; x != nil && x.documents[wanted.ID].Source != "" {
			docs[i]["_version"], docs[i]["_source"] = x.documents[wanted.ID].Version, json.RawMessage(x.documents[wanted.ID].Source)
		}
	}
	return http.StatusOK, object{"docs": docs}
}

func (s *Server) search(c call) (int, object) {
	name := c.PathValue("index")
	if s.indices[name] == nil {
		return failure(http.StatusNotFound, "index_not_found_exception", "no such index")
	}
	size, err := strconv.Atoi(c.URL.Query().Get("size"))
	if err != nil || !c.URL.Query().Has("scroll") {
		return failure(http.StatusBadRequest, "illegal_argument_exception", "only a scroll with a size is supported")
	}
	id, found := rand.Text(), &scroll{size: size}
	for documentID, d := range s.indices[name].searchable {
		found.hits = append(found.hits, object{"_index": name, "_id": documentID, "_version": d.Version})
	}
	s.scrolls[id] = found
	return s.nextPage(id)
}

func (s *Server) scroll(c call) (int, object) { return s.nextPage(s.scrollID(c)) }

func (s *Server) clearScroll(c call) (int, object) {
	delete(s.scrolls, s.scrollID(c))
	return http.StatusOK, object{"succeeded": true}
}

func (s *Server) scrollID(c call) string {
	var body struct {
		ID string `json:"scroll_id"`
	}
	if err := json.Unmarshal(c.body, &body); err != nil {
		s.t.Errorf("malformed scroll request: %v", err)
	}
	return body.ID
}

func (s *Server) nextPage(id string) (int, object) {
	found := s.scrolls[id]
	if found == nil {
		return failure(http.StatusNotFound, "search_phase_execution_exception", "no search context found")
	}
	hits := found.hits[:min(found.size, len(found.hits))]
	found.hits = found.hits[len(hits):]
	return http.StatusOK, object{"_scroll_id": id, "hits": object{"hits": hits}}
}
