//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/jackc/pgx/v5"

	"streamctl/e2e/internal/servers"
)

const (
	shopDatabase = "shop"
	// ordersTable fits the messages of ordersTopic.
	ordersTable = "CREATE TABLE orders (id bigint PRIMARY KEY, customer text, status text, total numeric(12, 2))"
)

var postgresLogin = servers.Credentials{Username: "streamctl", Password: "streamctl"}

// createOrdersTable creates the sample database with its empty table, and returns its URL.
func createOrdersTable(ctx context.Context, server *servers.Postgres) (string, error) {
	shop, err := url.Parse(server.URL)
	if err != nil {
		return "", err
	}
	shop.Path = shopDatabase
	if err := execSQL(ctx, server.URL, "CREATE DATABASE "+shopDatabase); err != nil {
		return "", err
	}
	return shop.String(), execSQL(ctx, shop.String(), ordersTable)
}

func execSQL(ctx context.Context, database, statement string) error {
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		return err
	}
	if _, err = conn.Exec(ctx, statement); err != nil {
		err = fmt.Errorf("%s: %w", statement, err)
	}
	return errors.Join(err, conn.Close(ctx))
}
