"""What each route and page costs as the data grows. These run inside Reliant's process."""
