mod files;
mod learned;
mod published;
mod support;
mod triangle;
