package hudi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/engine"
)

func (c *config) checkSchemaURL() error {
	switch address, err := url.Parse(string(c.SchemaURL)); {
	case c.SchemaURL == "":
		return nil
	case c.Schema != "":
		return errors.New("cannot be used with schema; keep one")
	case err != nil, address.Scheme != "http" && address.Scheme != "https", address.Host == "":
		return errors.New("expected an address such as http://registry:8081/subjects/orders-value/versions/latest")
	default:
		return nil
	}
}

// declaredSchema returns nil if the config names none.
func (c *config) declaredSchema(ctx context.Context) (*rows.Type, error) {
	switch {
	case c.Schema != "":
		return rows.Declared(c.Schema)
	case c.SchemaURL == "":
		return nil, nil
	}
	text, err := fetchSchema(ctx, string(c.SchemaURL))
	if err != nil {
		return nil, fmt.Errorf("schema_url: %w", err)
	}
	declared, err := rows.Declared(text)
	if err != nil {
		return nil, fmt.Errorf("schema_url: not an Avro schema for a table: %w", err)
	}
	return declared, nil
}

func fetchSchema(ctx context.Context, address string) (_ string, err error) {
	const timeout, limit = 30 * time.Second, 8 << 20
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	request.Close = true
	reply, err := (&http.Client{Timeout: timeout}).Do(request)
	if err != nil {
		return "", engine.Passing(errors.Unwrap(err)) // The outer error quotes the URL.
	}
	defer func() { err = errors.Join(err, reply.Body.Close()) }()
	var version struct{ Schema string }
	switch {
	case reply.StatusCode >= http.StatusInternalServerError:
		return "", engine.Passing(fmt.Errorf("the registry answers %s", reply.Status))
	case reply.StatusCode != http.StatusOK:
		return "", fmt.Errorf("the registry answers %s; check the subject and the login", reply.Status)
	}
	if err := json.NewDecoder(io.LimitReader(reply.Body, limit)).Decode(&version); err != nil {
		return "", fmt.Errorf("the answer is not a version of a subject: %w", err)
	}
	return version.Schema, nil
}
