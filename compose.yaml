# Put POSTGRES_PASSWORD and your providers' keys in .env, then: docker compose up
services:
  reliant:
    build: .
    env_file:
      # Otherwise Compose takes a $ in a value for the start of a variable.
      - path: .env
        format: raw
    environment:
      DATABASE_URL: postgres://reliant@database/reliant
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    # For a model on the host. Docker Desktop has this name already, and Linux does not.
    extra_hosts:
      - host.docker.internal:host-gateway
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data
    depends_on:
      database:
        condition: service_healthy
    # Longer than a call may take, so that calls in flight finish.
    stop_grace_period: 140s
    restart: unless-stopped

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: reliant
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, reliant]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  database:
