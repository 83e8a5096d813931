package marklogic

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"streamctl/engine"
)

// longestState has room for a position that remembers all that it can.
const longestState = 32 << 20

// fitForDocument leaves a large window out, since the document is written with every checkpoint. A start from there looks back no further than the bound.
func (p position) fitForDocument() position {
	if p.Window.Emitted.len() > mostTies {
		p.Window = window{}
	}
	return p
}

// stateDocument has the four strings of the Kafka connector, so that either can go on where the other stopped.
type stateDocument struct {
	LastUpdated string `json:"marklogicKafkaConstraintLastUpdated"`
	Column      string `json:"marklogicKafkaConstraintColumnName"`
	LastValue   string `json:"marklogicKafkaConstraintLastValue"`
	RowCount    string `json:"marklogicKafkaConstraintRowCount"`
	// Own is nil in a document that the connector wrote.
	Own *ownState `json:"streamctl,omitempty"`
}

type ownState struct {
	// Writer tells one job from another.
	Writer   string          `json:"writer"`
	Position json.RawMessage `json:"position"`
	// Audience is the writer's engine.Task.Audience.
	Audience string `json:"audience,omitempty"`
}

func newStateDocument(p position, writer, audience string, now time.Time) (*stateDocument, error) {
	stored, err := p.encode()
	return &stateDocument{
		LastUpdated: now.Format("2006-01-02T15:04:05"),
		Column:      p.Column,
		LastValue:   p.Completed,
		RowCount:    strconv.FormatUint(p.PollRows, 10),
		Own:         &ownState{writer, stored, audience},
	}, err
}

// position returns where a job without a checkpoint starts.
func (s *stateDocument) position(mode takeover) (position, error) {
	if s.Own != nil {
		// If the last value no longer matches, somebody has edited it to move the start.
		if p, err := decodePosition(s.Own.Position); err != nil || p.Completed == s.LastValue {
			return p, err
		}
	}
	if strings.TrimSpace(s.LastValue) == "" {
		return position{}, errors.New("it has no marklogicKafkaConstraintLastValue; set one, or delete the document to start at the beginning")
	}
	return position{Column: s.Column, Bound: &bound{Value: s.LastValue}, Exclusive: mode != takeoverInclusive, Completed: s.LastValue}, nil
}

// checkAudience fails if the rows before the document's position went elsewhere than a task's would.
func (s *stateDocument) checkAudience(task engine.Task) error {
	if s == nil || s.Own == nil || s.Own.Audience == "" || task.Audience == "" || s.Own.Audience == task.Audience || task.AcceptsGap {
		return nil
	}
	return fmt.Errorf("it was written by a job with other operators or sinks, so this one would skip rows that its own have never had; "+
		"give this job a constraint.state_uri of its own, or run it once with --accept-gap %s to go on from there", task.Node)
}

// readState returns nil if there is no document. One that belongs to something else is an error.
func readState(ctx context.Context, server *client, c *constraint) (*stateDocument, error) {
	content, err := server.document(ctx, c.StateURI)
	if err != nil {
		return nil, fmt.Errorf("reading the state document %s: %w", c.StateURI, err)
	}
	if content == nil {
		return nil, nil
	}
	const advice = "choose another constraint.state_uri, or delete the document"
	state := new(stateDocument)
	switch err := json.Unmarshal(content, state); {
	case err != nil || state.Column == "":
		return nil, fmt.Errorf("%s is not a state document, which is JSON with the strings marklogicKafkaConstraintColumnName and marklogicKafkaConstraintLastValue; %s", c.StateURI, advice)
	case !sameColumn(state.Column, c.Column):
		return nil, fmt.Errorf("the state document %s is for column %q, but constraint.column is %q; %s", c.StateURI, state.Column, c.Column, advice)
	}
	return state, nil
}

// document returns nil if there is none at the URI.
func (c *client) document(ctx context.Context, uri string) ([]byte, error) {
	body, err := c.send(ctx, http.MethodGet, "documents", url.Values{"uri": {uri}}, http.Header{}, "")
	if hasStatus(err, http.StatusNotFound) && !strings.Contains(err.Error(), "XDMP-NOSUCHDB") {
		if strings.Contains(err.Error(), "RESTAPI-NODOCUMENT") {
			return nil, nil
		}
		// A wrong base path gives 404 too, and must not make the job start at the beginning.
		return nil, c.exchange(ctx, http.MethodHead, "ping", nil, "")
	}
	if err != nil {
		return nil, err
	}
	defer body.close()
	return io.ReadAll(io.LimitReader(body, longestState))
}

func writeState(ctx context.Context, server *client, c *constraint, state *stateDocument) error {
	parameters, err := c.documentParameters()
	if err != nil {
		return err
	}
	content, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return server.exchange(ctx, http.MethodPut, "documents", parameters, string(content))
}
